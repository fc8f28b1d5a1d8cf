"""The one optimisation loop behind 3D-Adv, kNN, AdvPC, AOF, clusters and objects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.best import Best
from pointnudge.attacks.view import GradientAttack, Seen
from pointnudge.core import Goal, Problem
from pointnudge.core.adam import Adam

Companion = Callable[[Tensor], Tensor]


class Variables:
    """What Adam changes, and the cloud that this gives. By default, every point's coordinates."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def start(self) -> Tensor:
        clean = self.problem.clean
        return self.clipped(clean + 1e-7 * self.problem.draws.normal(*clean.shape[1:]))

    def cloud(self, values: Tensor) -> Tensor:
        return values

    def clipped(self, values: Tensor) -> Tensor:
        return self.problem.project(values)

    def size(self, values: Tensor, xyz: Tensor) -> Tensor:
        """The distance that selection, and the weight search, make small."""
        return (xyz - self.problem.clean).norm(dim=(1, 2))


class Optimised(GradientAttack):
    """Adam on the margin. Subclasses choose the variables, a penalty and a companion cloud."""

    steps: int = Field(200, gt=0)
    rounds: int = Field(1, gt=0, description="restarts")
    rate: float = Field(0.01, gt=0, description="Adam's learning rate")
    kappa: float = Field(30.0, ge=0, description="the margin beyond which the loss stops falling")
    bfloat16: bool = True
    keep: Literal["best", "last"] = Field("best", description="the smallest iterate that fools, or the last")

    def variables(self, problem: Problem) -> Variables:
        return Variables(problem)

    def companion(self, problem: Problem) -> tuple[float, Companion] | None:
        """A function of the cloud whose result must fool the model too, and its share of the loss."""
        return None

    def penalty(self, problem: Problem, xyz: Tensor) -> Tensor | float:
        return 0.0

    def weight_range(self) -> tuple[float, float]:
        """The first and the greatest weight of the size in the loss; rounds bisect between 0 and the latter."""
        return 0.0, 0.0

    def passes(self) -> int:
        return super().passes() * (2 if getattr(self, "gamma", 0) else 1)

    def run(self, problem: Problem) -> Tensor:
        variables, companion, best = self.variables(problem), self.companion(problem), Best(problem)
        weight, high = (torch.full_like(best.share, value) for value in self.weight_range())
        low = torch.zeros_like(high)
        for _ in range(self.rounds):
            last, improved = self._round(problem, variables, companion, weight, best)
            low, high = torch.where(improved, weight, low), torch.where(improved, high, weight)
            weight = (low + high) / 2
        return best.otherwise(last)

    def _round(
        self,
        problem: Problem,
        variables: Variables,
        companion: tuple[float, Companion] | None,
        weight: Tensor,
        best: Best,
    ) -> tuple[Tensor, Tensor]:
        values = variables.start()
        adam, improved = Adam(self.rate), torch.zeros_like(weight, dtype=torch.bool)
        for step in range(self.steps + 1):
            final = step == self.steps
            xyz = variables.cloud(values.requires_grad_(not final))
            if final and self.keep == "last":
                break
            seen = Seen(problem.scores(xyz), None, False) if final else self.viewed(problem, xyz)
            loss, size = problem.goal.margin(seen.scores, self.kappa), variables.size(values, xyz)
            wanted = best.could_improve(size)
            if companion is not None:
                with self.searching(problem):
                    share, second = companion[0], problem.scores(companion[1](xyz))
                loss = (1 - share) * loss + share * problem.goal.margin(second, self.kappa)
                wanted &= replace(problem, goal=Goal(problem.goal.labels)).fooled(second) > 0
            if self.keep == "best":
                improved |= best.offer(xyz.detach(), seen.fooled(problem, xyz, wanted), size.detach())
            if not final:
                if self.weight_range()[0]:
                    loss = loss + weight * size
                gradient = problem.gradient(loss + self.penalty(problem, xyz), values)
                values = variables.clipped(adam.step(values.detach(), gradient))
        return xyz.detach(), improved
