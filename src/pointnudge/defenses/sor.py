"""Statistical outlier removal."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.clouds import Clouds, kept
from pointnudge.devices import widest_float
from pointnudge.distances import neighbour_squared
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense


class SOR(Defense):
    """Delete points that are unusually far from their nearest neighbours (Zhou et al., 2019)."""

    name = "sor"

    neighbours: int = Field(2, gt=0)
    alpha: float = Field(1.1, ge=0, description="standard deviations above the mean that are still kept")

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        spacing = neighbour_squared(points.detach()[:, :, :3], self.neighbours).to(widest_float(points.device)).mean(2)
        deviation, mean = torch.std_mean(spacing, 1, keepdim=True)
        return kept(points, ~(spacing > mean + self.alpha * deviation))
