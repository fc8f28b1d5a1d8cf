"""An occupancy network with three planes of features (Peng et al., 2020)."""

from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointnudge import ops
from pointnudge.networks.architectures.occupancy import EXTENT, OccupancyNetwork, Residual, linear
from pointnudge.networks.blocks.layers import MLP

_PLANES = [[0, 2], [0, 1], [1, 2]]


def _convolutions(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(),
    )


class UNet(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(_convolutions(a, b) for a, b in pairwise([widths[0], *widths]))
        self.rise = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(widths[::-1]))
        self.mix = nn.ModuleList(_convolutions(b, b) for b in widths[-2::-1])

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(functional.avg_pool2d(skips[-1], 2) if skips else x))
        y = skips.pop()
        for rise, mix in zip(self.rise, self.mix, strict=True):
            y = mix(functional.interpolate(rise(y), scale_factor=2) + skips.pop())
        return x + y


class ConvONet(OccupancyNetwork):
    architecture = "convonet"
    inputs = 600

    def __init__(self, width: int = 16, cells: int = 40, blocks: int = 2, shell: bool = False) -> None:
        super().__init__(width=width, cells=cells, blocks=blocks, shell=shell)
        self.cells = cells
        self.features = MLP([6, 64, 3 * width], last_slope=1.0)
        self.unet = UNet([width, 2 * width, 4 * width])
        self.entry = linear(3 + 3 * width, 48)
        self.blocks = nn.ModuleList(Residual(48, 48) for _ in range(blocks))
        self.exit = linear(48, 1)

    def encode(self, points: Tensor) -> Tensor:
        """Planes (B, 3, width, cells, cells): the points' features summed per cell, through the U-Net."""
        place = ((points / EXTENT + 1) / 2 * self.cells).clamp(0, self.cells - 1e-3)
        features = self.features(torch.cat([points, place.frac() - 0.5], 2)).to(points.dtype).unflatten(2, (3, -1))
        column, row = place.long()[:, :, _PLANES].unbind(3)
        plane = torch.arange(3 * len(points), device=points.device).view(-1, 1, 3)
        cell = ((plane * self.cells + row) * self.cells + column).flatten()
        sums = features.new_zeros(3 * len(points) * self.cells**2, features.shape[3])
        planes = sums.index_add(0, cell, features.flatten(0, 2) / 2).view(-1, self.cells, self.cells, sums.shape[1])
        low = self.training and ops.has_bfloat16(points.device)
        with torch.autocast(points.device.type, torch.bfloat16) if low else nullcontext():
            return self.unet(planes.permute(0, 3, 1, 2)).to(points.dtype).contiguous().unflatten(0, (-1, 3))

    def decode(self, code: Tensor, positions: Tensor) -> Tensor:
        grid = (positions / EXTENT)[:, :, _PLANES].transpose(1, 2).flatten(0, 1)[:, None]
        sampled = functional.grid_sample(code.flatten(0, 1), grid, padding_mode="border", align_corners=False)
        with ops.low_precision(False):
            x = self.entry(torch.cat([4 * positions, sampled.view(len(code), -1, positions.shape[1]).mT], 2))
        for block in self.blocks:
            x = block(x)
        with ops.low_precision(False):
            return self.exit(x.relu())[:, :, 0]
