"""What an attack is given, and what it must provide."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor

from pointnudge.core.budget import Budget
from pointnudge.core.caller import NoGradient
from pointnudge.core.channels import with_channels
from pointnudge.core.clouds import Clouds
from pointnudge.core.draws import Draws, next_seeds
from pointnudge.core.goal import Goal, per_cloud
from pointnudge.core.method import Method
from pointnudge.core.victim import Victim
from pointnudge.errors import PointnudgeError
from pointnudge.networks.leaders import Leaders

_AVERAGED = 4  # passes of a random victim behind each gradient


@dataclass
class Ledger:
    """What a batch has cost so far, shared by all the subsets of its problem."""

    seeds: Tensor
    queries: Tensor
    gradients: Tensor
    notes: set[str] = field(default_factory=set)
    checked: bool = False


@dataclass(frozen=True)
class Problem:
    """A batch of equal-sized clouds to attack. Attacks see and return xyz only."""

    victim: Victim
    points: Tensor  # (B, N, C): the clean clouds with all their channels
    clean: Tensor  # (B, N, 3)
    goal: Goal
    budget: Budget
    draws: Draws
    slopes: Tensor | None
    ledger: Ledger
    rows: Tensor  # of these clouds in the ledger
    leaders: Leaders | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Tensor) -> "Problem":
        """The problem for some clouds, chosen by row numbers or a mask."""
        rows = (rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows).cpu()
        return replace(
            self,
            points=self.points[rows],
            clean=self.clean[rows],
            goal=self.goal[rows],
            budget=self.budget[rows],
            draws=self.draws[rows],
            slopes=None if self.slopes is None else self.slopes[rows],
            rows=self.rows[rows],
            leaders=None if self.leaders is None else self.leaders[rows],
        )

    def sparse(self) -> "Problem":
        """This problem, prepared for many passes that name their `moved` points. That costs a few passes."""
        return replace(self, leaders=self.victim.leaders(self.points, self.movable))

    @property
    def movable(self) -> int:
        """How many points may move."""
        return self.clean.shape[1] if self.budget.points is None else self.budget.points

    def scores(self, xyz: Tensor, index: Tensor | None = None, *, moved: Tensor | None = None) -> Tensor:
        """The victim's logits, counted as queries. `index` (B, M) says which points `xyz` has, if not all.

        `moved` (B, P) promises that no other points have changed or need a gradient; see `sparse`.
        When `xyz` needs a gradient and the victim is random, they are the mean of several passes.
        """
        clouds = Clouds(with_channels(xyz, self.points, self.slopes, index))
        scores = self._pass(clouds, moved)
        if xyz.requires_grad and self.victim.random:
            scores = torch.stack([scores, *(self._pass(clouds) for _ in range(_AVERAGED - 1))]).mean(0)
        if not self.ledger.checked:
            self.goal.check(scores)
            self.ledger.checked = True
        if xyz.requires_grad and torch.is_grad_enabled() and not scores.requires_grad:
            raise NoGradient
        return scores

    def _pass(self, clouds: Clouds, moved: Tensor | None = None) -> Tensor:
        self.ledger.queries.index_add_(0, self.rows, torch.ones_like(self.rows))  # rows may repeat
        if self.leaders is not None and moved is not None:
            return self.victim.nearby(clouds.points, self.leaders, moved)
        return self.victim.scores(clouds, next_seeds(self.ledger.seeds[self.rows] + self.ledger.queries[self.rows]))

    def gradient(self, loss: Tensor, variable: Tensor) -> Tensor:
        """The gradient of each cloud's `loss` (B,), with zeros where it is not a number."""
        (gradient,) = torch.autograd.grad(loss.sum(), variable, allow_unused=True)
        if gradient is None:
            raise NoGradient
        if not self.ledger.gradients.any() and not gradient.isfinite().any():
            raise PointnudgeError("the model's gradient is NaN everywhere, so a gradient attack cannot test it")
        self.ledger.gradients.index_add_(0, self.rows, torch.ones_like(self.rows))
        return gradient.nan_to_num(0, 0, 0)

    def project(self, xyz: Tensor) -> Tensor:
        return self.budget.project(xyz, self.clean)

    def fooled(self, scores: Tensor) -> Tensor:
        """The share of each cloud's labels that `scores` get wrong by enough to survive rounding."""
        scores = scores.detach()
        spread = scores.amax(-1) - scores.mean(-1)
        return per_cloud(self.goal.lead(scores) < -spread * 2e-4)

    def confirmed(self, xyz: Tensor, fooled: Tensor) -> Tensor:
        """The mask `fooled`, less the clouds on which a random victim recovers in two verdicts' worth of passes.

        A search tries many candidates, so a laxer test would mostly stop at lucky ones.
        """
        fooled = fooled.clone()
        for _ in range(2 * self.victim.passes if self.victim.random else 0):
            if fooled.any():
                some = self[fooled]
                fooled[fooled.clone()] = some.fooled(some.scores(xyz.detach()[fooled])) == 1
        return fooled


class Attack(Method):
    """Settings plus `run`. `pointnudge.attack` projects what it returns onto the budget, and judges it."""

    kind: ClassVar[str] = "attack"
    package: ClassVar[str] = "pointnudge.attacks"

    default_budget: ClassVar[Budget] = Budget(radius=0.18)
    access: ClassVar[Literal["white-box", "query", "none"]] = "white-box"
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

    def check_segmenter(self) -> None:
        if not self.segments or self.changes != "moves":
            raise PointnudgeError(f"{self.title()} cannot attack a segmenter")

    def resolved(self, budget: Budget, targeted: bool) -> Self:
        """This attack with the settings that depend on its budget and goal filled in."""
        return self

    def passes(self) -> int:
        """Roughly the most passes that one cloud takes, for estimates of time."""
        return (getattr(self, "steps", 1) or 1) * getattr(self, "rounds", 1)

    def shortened(self, share: float) -> Self:
        """This attack with a `share` of its steps and rounds."""
        counts = {name: getattr(self, name, None) for name in ("steps", "rounds")}
        return self.changed(**{name: math.ceil(count * share) for name, count in counts.items() if count})
