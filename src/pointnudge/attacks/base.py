"""What an attack must provide."""

import math
from typing import ClassVar, Literal, Self

from torch import Tensor

from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.errors import PointnudgeError
from pointnudge.specs import Method
from pointnudge.task import Task

COUNTS = ("steps", "rounds")  # the settings that a short schedule cuts


class Attack(Method):
    """Settings plus `run`. `pointnudge.attack` projects what it returns onto the budget, and judges it."""

    kind: ClassVar[str] = "attack"
    package: ClassVar[str] = "pointnudge.attacks"

    default_budget: ClassVar[Budget] = Budget(radius=0.18)
    access: ClassVar[Literal["white-box", "query", "labels", "none"]] = "white-box"
    changes: ClassVar[Literal["moves", "adds", "removes"]] = "moves"
    segments: ClassVar[bool] = True  # whether it can attack a segmenter

    def run(self, problem: Problem) -> Tensor:
        """Changed xyz (B, M, 3). Added points come after the N clean ones."""
        raise NotImplementedError

    def check(self, budget: Budget, count: int) -> None:
        """Raise if the attack cannot work within `budget` on clouds of `count` points."""
        if budget.points is None:
            if self.changes != "moves":
                raise PointnudgeError(f"{self.title()} {self.changes} points, so its budget needs points")
        elif self.changes != "adds" and budget.points > count - (self.changes == "removes"):
            raise PointnudgeError(f"budget points={budget.points} is too many for a cloud of {count} points")

    def check_task(self, task: Task) -> None:
        """Raise if the attack cannot work on a model of this kind."""
        if task.per_point and not (self.segments and self.changes == "moves"):
            raise PointnudgeError(f"{self.title()} cannot attack a {task.model}")

    def upright(self, up: str) -> Self:
        """This attack for data with the axis `up`, if it has such a setting and was not given one."""
        owners = [self, *(getattr(self, name) for name in self._parts())]
        given = any("up" in owner.model_fields_set for owner in owners)
        return self.changed(up=up) if "up" in self.defaults() and not given else self

    def resolved(self, budget: Budget, targeted: bool) -> Self:
        """This attack with the settings that depend on its budget and goal filled in."""
        return self

    def passes(self) -> int:
        """Roughly the most passes that one cloud takes, for estimates of time."""
        return (getattr(self, "steps", 1) or 1) * getattr(self, "rounds", 1)

    def shortened(self, share: float) -> Self:
        """This attack with a `share` of its steps and rounds."""
        counts = {name: getattr(self, name, None) for name in COUNTS}
        return self.changed(**{name: math.ceil(count * share) for name, count in counts.items() if count})
