"""PU-Net (Yu et al., 2018), which DUP-Net upsamples with."""

import torch
from torch import Tensor, nn

from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import Ball, SetAbstraction, interpolate
from pointnudge.networks.blocks.layers import MLP


class PUNet(Network):
    """1,024 points to 4,096. The defaults give the published network.

    That one joins its finest features to the wrong points, in sampling order, and its weights expect
    this. With `anchored` they go to the right ones, and the outputs are offsets from those points.
    """

    architecture = "pu-net"
    allows_low_precision = True

    def __init__(self, width: int = 32, anchored: bool = False) -> None:
        super().__init__(width=width, anchored=anchored)
        self.anchored = anchored
        self.down = nn.ModuleList(
            SetAbstraction(
                None if anchored and n == 0 else 1024 >> n,
                width << n if n else 0,
                [Ball(radius, 32, (width << n, width << n, 2 * width << n))],
                norm=anchored,
            )
            for n, radius in enumerate((0.07, 0.14, 0.2, 0.3) if anchored else (0.05, 0.1, 0.2, 0.3))
        )
        self.rise = nn.ModuleList(MLP([4 * width << n, 2 * width], norm=False) for n in range(3))
        self.branches = nn.ModuleList(MLP([3 + 8 * width, 8 * width, 4 * width], norm=False) for _ in range(4))
        self.place = MLP([4 * width, 2 * width, 3], norm=False, last_slope=1.0)

    def forward(self, points: Tensor) -> Tensor:
        levels = [self.down[0](points, None)]
        for level in self.down[1:]:
            levels.append(level(*levels[-1]))
        coarser = [mlp(interpolate(points, *level)) for mlp, level in zip(self.rise, levels[1:], strict=True)]
        features = torch.cat([points, levels[0][1], *coarser], 2)
        placed = torch.cat([self.place(branch(features)) for branch in self.branches], 1).to(points.dtype)
        return points.repeat(1, 4, 1) + 0.1 * placed if self.anchored else placed
