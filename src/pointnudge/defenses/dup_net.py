"""DUP-Net."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.clouds import Clouds, radii
from pointnudge.defenses.restoring import Restoring, resampled
from pointnudge.networks.architectures.punet import PUNet
from pointnudge.networks.checkpoints.reading import auxiliary
from pointnudge.randomness import Draws


class DUPNet(Restoring):
    """Remove outliers, refill to 1,024 points, and upsample to 4,096 with PU-Net (Zhou et al., 2019)."""

    name = "dup-net"

    weights: str = "pu-net"
    count: int | None = Field(None, ge=1024, le=4096, description="points kept; by default as many as came in")

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        # Networks that take k neighbours fail on clouds denser than they learnt from. Each 1,024 cover the whole shape.
        return Clouds(super().apply(points, draws).points[:, : self.count or max(points.shape[1], 1024)])

    def restore(self, survivors: Clouds, draws: Draws) -> Tensor:
        network = auxiliary(self.weights, PUNet, survivors.points.device)
        xyz = resampled(survivors, 1024, draws)
        centre, scale = xyz.mean(1, keepdim=True), radii(xyz).clamp(min=1e-12)[:, None, None]  # it learnt unit shapes
        return torch.cat([network(part) for part in ((xyz - centre) / scale).split(4)]) * scale + centre
