"""An occupancy network with one code per shape (Mescheder et al., 2019)."""

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.architectures.occupancy import OccupancyNetwork, Residual, linear
from pointnudge.networks.blocks.layers import MLP


def _waves(xyz: Tensor) -> Tensor:
    """Coordinates with their sines and cosines at four frequencies: thin parts are learnt far sooner so."""
    phases = (xyz[..., None] * xyz.new_tensor([3.0, 6.0, 12.0, 24.0])).flatten(-2)
    return torch.cat([2 * xyz, phases.sin(), phases.cos()], -1)


class ONet(OccupancyNetwork):
    """The code scales and shifts each block's input, as conditional BatchNorm does, without batch statistics."""

    architecture = "onet"
    inputs = 300

    def __init__(self, width: int = 96, blocks: int = 3, code: int = 512, shell: bool = False) -> None:
        super().__init__(width=width, blocks=blocks, code=code, shell=shell)
        self.encoder = MLP([27, 96, 128, code], last_slope=1.0)
        self.norm = nn.LayerNorm(code)
        self.condition = linear(code, 2 * width * (blocks + 1))
        self.entry = linear(27, width)
        self.blocks = nn.ModuleList(Residual(width, width) for _ in range(blocks))
        self.exit = linear(width, 1)

    def encode(self, points: Tensor) -> Tensor:
        return self.condition(self.norm(self.encoder.max(_waves(points)))).view(
            len(points), len(self.blocks) + 1, 2, 1, -1
        )

    def decode(self, code: Tensor, positions: Tensor) -> Tensor:
        x = self.entry(_waves(positions)).to(code.dtype)
        for block, (scale, shift) in zip([*self.blocks, None], code.permute(1, 2, 0, 3, 4), strict=True):
            x = torch.addcmul(shift, x, 1 + scale)
            x = x.relu() if block is None else block(x)
        with ops.low_precision(False):
            return self.exit(x)[:, :, 0]
