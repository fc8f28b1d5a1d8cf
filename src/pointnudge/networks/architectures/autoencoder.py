"""The point-cloud auto-encoder (Achlioptas et al., 2018) that AdvPC attacks through."""

from torch import Tensor

from pointnudge.networks.base import Network
from pointnudge.networks.blocks.layers import MLP


class AutoEncoder(Network):
    architecture = "autoencoder"
    allows_low_precision = True

    def __init__(self, points: int = 1024) -> None:
        super().__init__(points=points)
        self.encoder = MLP([3, 64, 128, 128, 256, 128])
        self.decoder = MLP([128, 256, 256, 3 * points], norm=False, last_slope=1.0)

    def forward(self, points: Tensor) -> Tensor:
        # The decoder lists all x, then all y, then all z.
        return self.decoder(self.encoder.max(points)).to(points.dtype).view(len(points), 3, -1).mT
