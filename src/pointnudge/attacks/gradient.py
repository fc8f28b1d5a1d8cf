"""The pointwise gradient attack."""

from torch import Tensor

from pointnudge.attacks.loops.steps import FixedSteps
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class Gradient(FixedSteps):
    """Step every point along its gradient, and project onto the budget (Yang et al., 2019)."""

    name = "gradient"
    default_budget = Budget(l2=8.18)  # its size in the Nudge paper's Table 2

    def run(self, problem: Problem) -> Tensor:
        return self.follow(problem, problem.clean)
