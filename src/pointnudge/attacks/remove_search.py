"""Our attack that removes points."""

from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.steps import largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class RemoveSearch(Attack):
    """Remove the budget's points a few at a time. Several rules each propose some, and the victim's scores choose.

    No one rule suits every network: PointNet misses its extreme points, and DGCNN whole patches.
    """

    name = "remove-search"
    default_budget = Budget(points=100)
    changes = "removes"

    steps: int = Field(12, gt=0, description="how many times to remove points")
    patches: int = Field(1, ge=0, description="random patches proposed at each step")
    gradients: bool = Field(True, description="also propose the points that the gradient says matter most")
    bfloat16: LowPrecision = True

    @property
    def access(self) -> Literal["white-box", "query"]:  # type: ignore[override]
        return "white-box" if self.gradients else "query"

    def passes(self) -> int:
        return self.steps * (4 * self.gradients + self.patches)

    def _rankings(self, problem: Problem, index: Tensor, count: int) -> Iterator[Tensor]:
        """Each rule's worth (B, M) of removing each of the points at `index`."""
        xyz = ops.gather(problem.clean, index)
        if self.gradients:
            gradient = problem.gradient(problem.goal.margin(problem.scores(xyz.requires_grad_(), index)), xyz)
            xyz = xyz.detach()
            # A removed point's maxima pass to a neighbour, much as if it had moved there.
            around = ops.nearest(xyz, xyz, 9)[:, :, min(1, xyz.shape[1] - 1) :]
            gains = ((xyz[:, :, None] - ops.gather(xyz, around)) * gradient[:, :, None]).sum(3)
            yield gains.mean(2)
            outward = xyz - xyz.median(1, keepdim=True).values
            saliency = (outward * gradient).sum(2)
            yield saliency * outward.norm(dim=2)
            patch = ops.gather(saliency[:, :, None], ops.nearest(xyz, xyz, min(count, 32))).sum((2, 3))
            yield -(xyz - ops.gather(xyz, patch.argmax(1, keepdim=True))).norm(dim=2)
        for _ in range(max(self.patches, not self.gradients)):
            yield -(xyz - ops.gather(xyz, problem.draws.integers(xyz.shape[1], 1))).norm(dim=2)

    def run(self, problem: Problem) -> Tensor:
        with Forward(self.bfloat16).precision(problem):
            return ops.gather(problem.clean, self._survivors(problem))

    def _survivors(self, problem: Problem) -> Tensor:
        total, steps = problem.movable, min(self.steps, problem.movable)
        index = torch.arange(problem.clean.shape[1], device=problem.clean.device).expand(len(problem), -1)
        for step in range(steps):
            count = total * (step + 1) // steps - total * step // steps
            options = [
                index.gather(1, largest(worth, index.shape[1])[:, count:].sort().values)
                for worth in self._rankings(problem, index, count)
            ]
            margins = [problem.goal.margin(problem.scores(ops.gather(problem.clean, each), each)) for each in options]
            index = torch.stack(options)[torch.stack(margins).nan_to_num(torch.inf).argmin(0), torch.arange(len(index))]
        return index
