"""SimBA, the simple black-box attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.greedy import try_each
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class SimBA(Attack):
    """Shift one random coordinate at a time, either way, and keep what lowers the margin (Guo et al., 2019).

    This is SI-Adv's version for point clouds (Huang et al., 2022), except that the first trial must help too.
    Each coordinate moves once, so the default budget is a box of one step.
    """

    name = "simba"
    default_budget = Budget(box=0.32)
    access = "query"

    steps: int = Field(3072, gt=0, description="coordinates to try, at one or two queries each")
    epsilon: float = Field(0.32, gt=0, description="the length of a step")

    def run(self, problem: Problem) -> Tensor:
        coordinates = problem.draws.distinct(problem.clean[0].numel(), self.steps)
        axes = torch.eye(3, device=coordinates.device)[coordinates % 3]
        return try_each(problem, coordinates // 3, self.epsilon * axes)
