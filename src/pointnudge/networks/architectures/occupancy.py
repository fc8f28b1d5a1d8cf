"""What the two occupancy networks share."""

from torch import Tensor, nn

from pointnudge.networks.base import Network
from pointnudge.networks.blocks.layers import MLP

EXTENT = 0.55  # the networks know the cube [−EXTENT, EXTENT]³
SIDE = 0.9  # a shape's longest side in that cube


def boxed(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and scale (B, 1, ·) for which (xyz − centre) / scale has mean 0 and longest side SIDE."""
    return xyz.mean(1, keepdim=True), (xyz.amax(1) - xyz.amin(1)).amax(1).clamp(min=1e-12)[:, None, None] / SIDE


def linear(inputs: int, outputs: int) -> MLP:
    return MLP([inputs, outputs], norm=False, slope=1.0)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.change = MLP([inputs, min(inputs, outputs), outputs], norm=False, last_slope=1.0)
        self.shortcut = nn.Identity() if inputs == outputs else linear(inputs, outputs)
        nn.init.zeros_([*self.change][-1].weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.change(x.relu())


class OccupancyNetwork(Network):
    """Says, for any position, whether it is within the shape that a boxed cloud was sampled from."""

    architecture = "occupancy network"
    allows_low_precision = True
    inputs: int  # how many points it encodes

    @property
    def shell(self) -> bool:
        """Whether it learnt a thin shell around the surface, from bare clouds, and not a solid's inside."""
        return self.settings["shell"]

    def encode(self, points: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, code: Tensor, positions: Tensor) -> Tensor:
        """Logits (B, Q) for `positions` (B, Q, 3)."""
        raise NotImplementedError

    def forward(self, points: Tensor, positions: Tensor) -> Tensor:
        return self.decode(self.encode(points), positions)
