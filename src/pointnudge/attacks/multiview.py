"""Our transfer attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.placement import reach
from pointnudge.attacks.stepping import direction
from pointnudge.attacks.view import GradientAttack
from pointnudge.core import Problem


class Multiview(GradientAttack):
    """Average the gradient over thinned, scaled and sheared views, so that no one model's quirks are used."""

    name = "multiview"
    segments = False

    steps: int = Field(100, gt=0)
    views: int = Field(4, gt=0, description="per step")
    share: float = Field(0.25, gt=0, le=1, description="of the points, in each view")
    momentum: float = Field(0.9, ge=0, le=1)
    rate: float = Field(0.15, gt=0, description="a step's length, as a share of what the budget allows a point")
    bfloat16: bool = True
    p_a: float = Field(1.0, ge=0, le=1)
    p_s: float = Field(0.5, ge=0, le=1)

    def run(self, problem: Problem) -> Tensor:
        xyz, count = problem.clean, problem.clean.shape[1]
        size = max(round(self.share * count), min(count, 64))
        length = self.rate * reach(problem)
        velocity = torch.zeros_like(xyz)
        views = problem[torch.arange(len(problem)).repeat_interleave(self.views)]
        for step in range(self.steps):
            seen = xyz.repeat_interleave(self.views, 0).requires_grad_()
            index = views.draws.distinct(count, size)
            with self.searching(problem):
                scores = views.scores(ops.gather(seen, index) @ self.matrices(views.draws)[0], index)
            gradient = views.gradient(views.goal.margin(scores), seen).unflatten(0, (-1, self.views)).sum(1)
            velocity = self.momentum * velocity + direction(gradient, "l2")
            xyz = problem.project(xyz - length * (1 - step / self.steps / 2) * direction(velocity, "l2"))
        return xyz
