"""The worst small rotation."""

import math

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import LowPrecision
from pointnudge.attacks.loops.greedy import random_search
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.rotations import rotated, shortened

_DEGREES = 15.0


def _axes(count: int) -> Tensor:
    """Unit vectors (count, 3) spread evenly over the sphere, along a Fibonacci spiral."""
    numbers = torch.arange(count)
    height, heading = 1 - (2 * numbers + 1) / count, numbers * math.pi * (3 - 5**0.5)
    ring = (1 - height**2).sqrt()
    return torch.stack([ring * heading.cos(), height, ring * heading.sin()], 1)


class Rotate(Attack):
    """Turn the whole cloud by the budget's angle about axes all round it, then refine the worst turn at random.

    With three numbers to find, scores serve as well as gradients, and no defence can mask them.
    It is ours, and the default budget is 15 degrees.
    """

    name = "rotate"
    default_budget = Budget(angle=_DEGREES)
    access = "query"

    probes: int = Field(20, gt=0, description="axes to try first")
    steps: int = Field(20, gt=0, description="changes to the worst rotation")
    bfloat16: LowPrecision = True

    def passes(self) -> int:
        return 1 + self.probes + self.steps

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        most = math.radians(_DEGREES if problem.budget.angle is None else problem.budget.angle)
        axes, best = _axes(self.probes).to(problem.clean), torch.zeros_like(problem.clean[:, 0])

        def propose(some: Problem, rows: Tensor, step: int) -> Tensor:
            if step < self.probes:
                return (most * axes[step]).expand(len(some), 3)
            spread = 0.6 * (1 - (step - self.probes) / self.steps) + 0.1
            return shortened(1.1 * best[rows] + most * spread * some.draws.directions(), most)

        def cloud(some: Problem, vectors: Tensor) -> Tensor:
            turned = rotated(some.clean, vectors)
            return turned if some.budget.angle is not None else some.project(turned)

        return random_search(problem, best, propose, cloud, self.probes + self.steps, bfloat16=self.bfloat16)
