"""Our transfer attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.loops.steps import direction
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation
from pointnudge.settings import part


class Multiview(Attack):
    """Average the gradient over thinned, turned, scaled and sheared views, so that no model's quirks are used.

    It is ours, and made for transfer to other models. The default budget is a radius of 0.18.
    """

    name = "multiview"
    segments = False

    steps: int = Field(100, gt=0)
    views: int = Field(2, gt=0, description="per step")
    share: float = Field(0.5, gt=0, le=1, description="of the points, in each view")
    turns: bool = Field(
        True, description="also turn views about the up axis, by the quarter turns that the model knows"
    )
    momentum: float = Field(1.0, ge=0, le=1)
    rate: float = Field(0.3, gt=0, description="a step's length, as a share of what the budget allows a point")
    bfloat16: LowPrecision = True
    view: Deformation = part(Deformation(p_a=1.0, p_s=0.5))

    @torch.no_grad()
    def _turns(self, problem: Problem) -> Tensor:
        """Each cloud's quarter turns (B, 4, 3, 3). One that changes its clean prediction is left out, as no turn."""
        identity = torch.eye(3, device=problem.clean.device)
        axis = identity["xyz".index(self.view.up)]
        quarter = torch.linalg.cross(axis[None], identity) + axis[:, None] * axis
        turns = [identity.expand(len(problem), 3, 3)]
        upright = problem.scores(problem.clean).argmax(1)
        for turn in (quarter, quarter @ quarter, quarter.T):
            known = problem.scores(problem.clean @ turn).argmax(1) == upright
            turns.append(torch.where(known[:, None, None], turn, identity))
        return torch.stack(turns, 1)

    def run(self, problem: Problem) -> Tensor:
        xyz, count = problem.clean, problem.clean.shape[1]
        size = max(round(self.share * count), min(count, 64))
        length = self.rate * reach(problem)
        velocity = torch.zeros_like(xyz)
        views = problem[torch.arange(len(problem)).repeat_interleave(self.views)]
        turns = self._turns(problem).repeat_interleave(self.views, 0) if self.turns else None
        for step in range(self.steps):
            seen = xyz.repeat_interleave(self.views, 0).requires_grad_()
            index = views.draws.distinct(count, size)
            matrices = self.view.matrices(views.draws)[0]
            if turns is not None:
                matrices = matrices @ turns[torch.arange(len(turns)), views.draws.integers(4)]
            with Forward(self.bfloat16).precision(problem):
                scores = views.scores(ops.gather(seen, index) @ matrices, index)
            gradient = views.gradient(views.goal.margin(scores), seen).unflatten(0, (-1, self.views)).sum(1)
            gradient = direction(gradient, "l2")  # then the root of each point's length: more points share the budget
            gradient = gradient / gradient.norm(dim=2, keepdim=True).clamp(min=1e-12).sqrt()
            velocity = self.momentum * velocity + direction(gradient, "l2")
            xyz = problem.project(xyz - length * (1 - step / self.steps / 2) * direction(velocity, "l2"))
        return xyz
