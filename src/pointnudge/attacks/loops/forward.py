"""How a search runs the victim: through which view, and in which precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation

# The type of an attack's `bfloat16` setting.
LowPrecision = Annotated[
    bool, Field(description="search in low precision on networks that allow it, if that is faster")
]


class ForwardPass(NamedTuple):
    scores: Tensor
    deformed: Tensor | None = None  # which clouds the view changed, if it could change any
    low_precision: bool = False

    def fooled(self, problem: Problem, xyz: Tensor, wanted: Tensor) -> Tensor:
        """The share of labels that `xyz` itself gets wrong in float32, where `wanted`, and 0 elsewhere.

        Clouds that this pass deformed, or found fooled in low precision, are run again to be sure.
        """
        share = problem.fooled(self.scores) * wanted
        unsure = share > 0 if self.low_precision else torch.zeros_like(wanted)
        if self.deformed is not None:
            unsure |= self.deformed & wanted
        if (self.low_precision or self.deformed is not None) and unsure.any():
            some = problem[unsure]
            share[unsure] = some.fooled(some.scores(xyz.detach()[unsure]))
        return share

    def confirmed(self, problem: Problem, xyz: Tensor) -> Tensor:
        """The clouds on which a search may stop, since `xyz` surely gets all of their labels wrong."""
        everyone = torch.ones(len(problem), dtype=torch.bool, device=xyz.device)
        return problem.confirmed(xyz, self.fooled(problem, xyz, everyone) == 1)


@dataclass(frozen=True)
class Forward:
    """The passes that guide a search. Budgets, distances and verdicts never see the view or the low precision."""

    bfloat16: bool = False
    view: Deformation | None = None

    def is_low(self, problem: Problem) -> bool:
        return self.bfloat16 and problem.victim.allows_low_precision and ops.has_bfloat16(problem.clean.device)

    def precision(self, problem: Problem) -> AbstractContextManager[None]:
        return ops.low_precision(self.is_low(problem))

    def __call__(self, problem: Problem, xyz: Tensor, moved: Tensor | None = None) -> ForwardPass:
        """A pass on a fresh view of `xyz`. `moved` is as in `Problem.scores`."""
        deformed = None
        if self.view is not None and self.view.p_a:
            matrices, deformed = self.view.matrices(problem.draws)
            xyz, moved = xyz @ matrices, None
        with self.precision(problem):
            return ForwardPass(problem.scores(xyz, moved=moved), deformed, self.is_low(problem))
