"""The base of gradient attacks, any of which can look at the cloud through a scale-and-shear view."""

from torch import Tensor

from pointnudge.core import Attack, Problem
from pointnudge.core.deformation import Deformation


class GradientAttack(Deformation, Attack):
    """The view only enters the loss: budgets, distances and verdicts all concern the cloud itself."""

    def viewed(self, problem: Problem, xyz: Tensor) -> tuple[Tensor, Tensor | None]:
        """The scores of a fresh view of `xyz`, and which clouds the view deformed, if any could be."""
        if not self.p_a:
            return problem.scores(xyz), None
        matrices, deformed = self.matrices(problem.draws)
        return problem.scores(xyz @ matrices), deformed
