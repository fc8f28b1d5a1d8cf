"""The point-attach attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.stepping import Signed, most_sensitive
from pointnudge.core import Budget, Problem


class Attach(Signed):
    """Add points beside the most sensitive ones, and step only those along the gradient (Yang et al., 2019)."""

    name = "attach"
    default_budget = Budget(points=100)
    changes = "adds"

    jitter: float = Field(0.01, ge=0, description="standard deviation of the new points around the old")

    def run(self, problem: Problem) -> Tensor:
        clean, count = problem.clean, problem.movable
        seeds = most_sensitive(problem, count)
        seeds = seeds[:, torch.arange(count) % seeds.shape[1]]
        added = ops.gather(clean, seeds) + self.jitter * problem.draws.normal(count, 3)
        return self.follow(problem, problem.project(torch.cat([clean, added], 1)), fixed=clean.shape[1])
