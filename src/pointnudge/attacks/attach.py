"""The point-attach attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.steps import FixedSteps, clean_gradient, largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class Attach(FixedSteps):
    """Add points beside the most sensitive ones, and step only those along the gradient (Yang et al., 2019)."""

    name = "attach"
    default_budget = Budget(points=100)
    changes = "adds"

    jitter: float = Field(0.01, ge=0, description="standard deviation of the new points around the old")

    def run(self, problem: Problem) -> Tensor:
        clean, count = problem.clean, problem.movable
        gradient = clean_gradient(problem)
        seeds = largest(gradient.norm(dim=2), count)
        seeds = seeds[:, torch.arange(count) % seeds.shape[1]]
        # A copy jittered uphill would lose its maxima to the original, and never get a gradient.
        jitter, slope = self.jitter * problem.draws.normal(count, 3), ops.gather(gradient, seeds)
        added = ops.gather(clean, seeds) + torch.where(jitter * slope > 0, -jitter, jitter)
        return self.follow(problem, problem.project(torch.cat([clean, added], 1)), fixed=clean.shape[1])
