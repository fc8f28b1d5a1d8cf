"""A small PointNet with trimmed pooling, for adversarial training."""

from torch import Tensor, nn

from pointnudge.networks.base import Network
from pointnudge.networks.blocks.layers import MLP, head
from pointnudge.networks.blocks.trimmed import TrimmedPooling


class RobustPointNet(Network):
    """It has no T-Net, through which one moved point would move all the others."""

    architecture = "pointnet-robust"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3, width: int = 512) -> None:
        super().__init__(classes=classes, channels=channels, width=width)
        self.local = MLP([channels, 64, 128])
        self.pooling = TrimmedPooling(128, width)
        self.norm = nn.BatchNorm1d(width)
        self.head = head([width, 384, 256, classes], dropout=0.1)

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.norm(self.pooling(self.local(points))))
