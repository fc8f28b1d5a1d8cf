"""What the defences that rebuild a cloud share: SOR first, and a straight-through gradient."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds, repeated, valid_mask
from pointnudge.defenses.sor import SOR
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense


class Restoring(Defense):
    weights: str = Field(description="a shipped name or a checkpoint")
    random: bool = Field(False, description="resample anew at every pass, as the original code does")

    @property
    def is_random(self) -> bool:
        return self.random

    def restore(self, survivors: Clouds, draws: Draws) -> Tensor:
        """New xyz (B, M, 3), in the same frame, from the xyz that SOR left."""
        raise NotImplementedError

    def finish(self, xyz: Tensor) -> Tensor:
        """A last differentiable step."""
        return xyz

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        survivors = SOR().apply(points, draws)
        with torch.no_grad():
            xyz = self.restore(survivors._replace(points=survivors.points[:, :, :3].detach()), draws)
        if points.shape[2] == 3 and not points.requires_grad:
            return Clouds(self.finish(xyz))
        # Each new point takes the nearest survivor's other channels, and passes its gradient straight to it.
        filled = repeated(survivors)
        nearest = ops.gather(filled, ops.nearest(xyz, filled[:, :, :3], 1)[:, :, 0])
        xyz = xyz + (nearest[:, :, :3] - nearest[:, :, :3].detach())
        return Clouds(torch.cat([self.finish(xyz), nearest[:, :, 3:]], 2))


def resampled(clouds: Clouds, count: int, draws: Draws) -> Tensor:
    """Exactly `count` points of each cloud: whole copies of it, then a random part."""
    index = []
    for row, size in enumerate(valid_mask(clouds).sum(1).tolist()):
        part = draws[torch.tensor([row])].distinct(size, count % size)[0]
        index.append(torch.cat([torch.arange(count - len(part), device=part.device) % size, part]))
    return ops.gather(clouds.points, torch.stack(index))
