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


def steps_between_checks(problem: Problem) -> int:
    """A check waits for the device to finish its queue, so away from the CPU a loop makes few."""
    return 1 if problem.clean.is_cpu else 16


def rechecked(problem: Problem, xyz: Tensor, share: Tensor, unsure: Tensor | None) -> Tensor:
    """`share`, corrected by a plain pass where `unsure`. The rows may be several iterates of each cloud."""
    if unsure is not None and len(rows := unsure.nonzero()[:, 0]):
        some = problem[rows % len(problem)]
        share[rows] = some.fooled(some.scores(xyz.detach()[rows]))
    return share


class ForwardPass(NamedTuple):
    scores: Tensor
    deformed: Tensor | None = None  # which clouds the view changed, if it could change any
    low_precision: bool = False

    def guess(self, problem: Problem, wanted: Tensor) -> tuple[Tensor, Tensor | None]:
        """The share of labels that this pass got wrong where `wanted`, and the clouds for `rechecked` to run again.

        Those are the ones that it deformed, or found fooled in low precision.
        """
        share = problem.fooled(self.scores) * wanted
        if self.deformed is None:
            return share, share > 0 if self.low_precision else None
        return share, (self.deformed & wanted) | ((share > 0) & self.low_precision)

    def fooled(self, problem: Problem, xyz: Tensor, wanted: Tensor) -> Tensor:
        """The share of labels that `xyz` itself gets wrong in float32, where `wanted`, and 0 elsewhere."""
        return rechecked(problem, xyz, *self.guess(problem, wanted))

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
