"""Projected gradient descent."""

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.loops.steps import FixedSteps
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class PGD(FixedSteps):
    """Signed steps on the cross-entropy, from a random start within the budget (Madry et al., 2018).

    The settings, and the default budget of 0.05 per coordinate, are ModelNet40-C's (Sun et al., 2022).
    Under a wide budget, the start is no further away than the steps could go.
    """

    name = "pgd"
    default_budget = Budget(box=0.05)

    steps: int = Field(7, gt=0)

    def run(self, problem: Problem) -> Tensor:
        spread = (reach(problem) / 3**0.5).clamp(max=self.steps * self.epsilon)
        start = problem.clean + spread * (2 * problem.draws.uniform(*problem.clean.shape[1:]) - 1)
        return self.follow(problem, problem.project(start))
