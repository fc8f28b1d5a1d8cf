"""The base of gradient attacks, any of which can look at the cloud through a scale-and-shear view."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointnudge.attacks.rough import RoughAttack
from pointnudge.core import Problem
from pointnudge.core.deformation import Deformation


class Seen(NamedTuple):
    """A pass made for its gradient."""

    scores: Tensor
    deformed: Tensor | None  # which clouds the view changed, if it could change any
    rough: bool  # whether it ran in low precision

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


class GradientAttack(Deformation, RoughAttack):
    """The view only enters the loss: budgets, distances and verdicts all concern the cloud itself."""

    def viewed(self, problem: Problem, xyz: Tensor, moved: Tensor | None = None) -> Seen:
        """A pass on a fresh view of `xyz`. `moved` is as in `Problem.scores`."""
        deformed = None
        if self.p_a:
            matrices, deformed = self.matrices(problem.draws)
            xyz, moved = xyz @ matrices, None
        with self.searching(problem):
            return Seen(problem.scores(xyz, moved=moved), deformed, self.is_rough(problem))
