"""Adam on a loss, over rounds that search for the weight of the perturbation's size."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.adam import Adam
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.best import BestIterate, Candidates
from pointnudge.attacks.loops.forward import Forward, ForwardPass, LowPrecision
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation
from pointnudge.settings import part

Companion = Callable[[Tensor], Tensor]

# The type of an attack's `min_span` setting. A penalty would outweigh small scores, and the model would look robust.
MinSpan = Annotated[float, Field(ge=0, description="scores that span less at the first pass are scaled up to this")]


class Variables:
    """What Adam changes, and the cloud that this gives. By default, every point's coordinates."""

    jitter = 1e-7  # the standard deviation of each round's start

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def start(self) -> Tensor:
        clean = self.problem.clean
        return self.clipped(clean + self.jitter * self.problem.draws.normal(*clean.shape[1:]))

    def cloud(self, values: Tensor) -> Tensor:
        return values

    def clipped(self, values: Tensor) -> Tensor:
        return self.problem.project(values)

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        """How large the perturbation is. Of the iterates that fool the victim, the smallest is kept."""
        return self.problem.distance(xyz)

    def within_budget(self, xyz: Tensor) -> Tensor:
        """`xyz` projected onto the budget, with the gradient that it would have without that."""
        return self.problem.project(xyz) + (xyz - xyz.detach())


class Iterate(NamedTuple):
    """What a loss is made of at one step. Each has a row per cloud."""

    xyz: Tensor
    scores: Tensor  # of `xyz`, through the view, and scaled up to `min_span`
    companion: Tensor  # the scores of the companion cloud; without one, `scores`
    values: Tensor  # the variables that `xyz` is made from
    size: Tensor  # `Variables.size`
    weight: Tensor  # this round's
    variables: Variables


class AdamAttack(Attack):
    """An attack that lowers `loss` by Adam. It may also choose its variables, a companion cloud and a weight range."""

    view: Deformation = part(Deformation())
    bfloat16: LowPrecision = True
    steps: int = Field(200, gt=0)
    rounds: int = Field(1, gt=0, description="restarts")
    rate: float = Field(0.01, gt=0, description="Adam's learning rate")
    kappa: float = Field(30.0, ge=0, description="the margin beyond which the loss stops falling")
    min_span: MinSpan = 3.0
    keep: Literal["best", "last"] = Field("best", description="the smallest iterate that fools, or the last")

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        """The number to lower, per cloud."""
        raise NotImplementedError

    def variables(self, problem: Problem) -> Variables:
        return Variables(problem)

    def companion(self, problem: Problem) -> Companion | None:
        """A function of the cloud whose result must fool the model too."""
        return None

    def weight_range(self) -> tuple[float, float]:
        """The first round's weight, and the greatest. Later rounds bisect: up after a success, down otherwise.

        While the greatest is infinite, a success doubles the weight.
        """
        return 0.0, 0.0

    def round_succeeded(self, problem: Problem, last: Tensor, improved: Tensor) -> Tensor:
        """Where a round that ended at `last` counts as a success: by default, where it `improved` on all before."""
        return improved

    def passes(self) -> int:
        return super().passes() * (2 if getattr(self, "gamma", 0) else 1)

    def run(self, problem: Problem) -> Tensor:
        variables, companion, best = self.variables(problem), self.companion(problem), BestIterate(problem)
        weight, high = (torch.full_like(best.share, value) for value in self.weight_range())
        low = torch.zeros_like(high)
        for _ in range(self.rounds):
            last, improved = self._round(problem, variables, companion, weight, best)
            succeeded = self.round_succeeded(problem, last, improved)
            low, high = torch.where(succeeded, weight, low), torch.where(succeeded, high, weight)
            weight = torch.where(high.isinf(), 2 * weight, (low + high) / 2)
        return best.otherwise(last)

    def _round(
        self, problem: Problem, variables: Variables, companion: Companion | None, weight: Tensor, best: BestIterate
    ) -> tuple[Tensor, Tensor]:
        """The last iterate, and the clouds on which the round improved on `best`."""
        values, forward = variables.start(), Forward(self.bfloat16, self.view)
        adam, candidates = Adam(self.rate), Candidates(problem, best)
        untargeted = replace(problem, goal=replace(problem.goal, targets=None))
        for step in range(self.steps + 1):
            final = step == self.steps
            xyz = variables.cloud(values.requires_grad_(not final))
            if final and self.keep == "last":
                break
            passed = ForwardPass(problem.scores(xyz)) if final else forward(problem, xyz)
            with forward.precision(problem):
                size = variables.size(values, xyz, passed.scores)
                second = passed.scores if companion is None else problem.scores(companion(xyz))
            if self.keep == "best":
                wanted = best.could_improve(size)
                if companion is not None:
                    wanted &= untargeted.fooled(second) > 0
                candidates.add(xyz.detach(), size.detach(), *passed.guess(problem, wanted))
            if not final:
                scores = problem.rescaled(passed.scores, self.min_span)
                second = scores if companion is None else problem.rescaled(second, self.min_span)
                loss = self.loss(problem, Iterate(xyz, scores, second, values, size, weight, variables))
                values = variables.clipped(adam.step(values.detach(), problem.gradient(loss, values)))
        return xyz.detach(), candidates.improved
