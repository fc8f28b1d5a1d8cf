"""The base of gradient attacks, any of which can look at the cloud through a scale-and-shear view."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.core import Attack, Problem
from pointnudge.core.deformation import Deformation


class Seen(NamedTuple):
    """A pass made for its gradient."""

    scores: Tensor
    deformed: Tensor | None  # which clouds the view changed, if it could change any
    rough: bool  # whether it ran in bfloat16

    def fooled(self, problem: Problem, xyz: Tensor, wanted: Tensor) -> Tensor:
        """`problem.fooled` of `xyz` itself where `wanted`, else 0. This pass serves if it was a true one."""
        share = problem.fooled(self.scores) * wanted
        unsure = share > 0 if self.rough else torch.zeros_like(wanted)
        if self.deformed is not None:
            unsure |= self.deformed & wanted
        if (self.rough or self.deformed is not None) and unsure.any():
            some = problem[unsure]
            share[unsure] = some.fooled(some.scores(xyz.detach()[unsure]))
        return share


class GradientAttack(Deformation, Attack):
    """The view only enters the loss: budgets, distances and verdicts all concern the cloud itself."""

    bfloat16: bool = Field(False, description="take gradients of our networks in bfloat16, where that is faster")

    def _is_rough(self, problem: Problem) -> bool:
        return self.bfloat16 and problem.victim.is_tuned and ops.has_bfloat16(problem.clean.device)

    def searching(self, problem: Problem) -> AbstractContextManager[None]:
        """The precision for passes that only give a direction."""
        return ops.low_precision(self._is_rough(problem))

    def viewed(self, problem: Problem, xyz: Tensor) -> Seen:
        """A pass on a fresh view of `xyz`."""
        deformed = None
        if self.p_a:
            matrices, deformed = self.matrices(problem.draws)
            xyz = xyz @ matrices
        with self.searching(problem):
            return Seen(problem.scores(xyz), deformed, self._is_rough(problem))
