"""PointNet++ (Qi et al., 2017)."""

import torch
from torch import Tensor, nn

from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import Ball, SetAbstraction, interpolate
from pointnudge.networks.blocks.layers import MLP, Dense, head

_SINGLE_SCALE = [Ball(0.2, 32, (64, 64, 128))], [Ball(0.4, 64, (128, 128, 256))]
_MULTI_SCALE = (
    [Ball(0.1, 16, (32, 32, 64)), Ball(0.2, 32, (64, 64, 128)), Ball(0.4, 128, (64, 96, 128))],
    [Ball(0.2, 32, (64, 64, 128)), Ball(0.4, 64, (128, 128, 256)), Ball(0.8, 128, (128, 128, 256))],
)


class PointNet2(Network):
    architecture = "pointnet2"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3, multi_scale: bool = False) -> None:
        super().__init__(classes=classes, channels=channels, multi_scale=multi_scale)
        fine, coarse = _MULTI_SCALE if multi_scale else _SINGLE_SCALE
        self.fine = SetAbstraction(512, channels - 3, fine)
        self.coarse = SetAbstraction(128, self.fine.outputs, coarse)
        self.whole = MLP([3 + self.coarse.outputs, 256, 512, 1024])
        self.head = head([1024, 512, 256, classes], dropout=0.3)

    def forward(self, points: Tensor) -> Tensor:
        level = self.fine(points[:, :, :3], points[:, :, 3:] if self.channels > 3 else None)
        return self.head(self.whole.max(torch.cat(self.coarse(*level), 2)))


class PointNet2Segmenter(Network):
    architecture = "pointnet2-segmenter"
    allows_low_precision = True

    def __init__(self, classes: int = 13, channels: int = 9) -> None:
        super().__init__(classes=classes, channels=channels)
        self.down = nn.ModuleList(
            SetAbstraction(1024 // 4**n, inputs, [Ball(0.1 * 2**n, 32, (32 << n, 32 << n, 64 << n))])
            for n, inputs in enumerate([channels, 64, 128, 256])
        )
        self.rise = nn.ModuleList(map(MLP, [(768, 256, 256), (384, 256, 256), (320, 256, 128), (128,) * 5]))
        self.scores = Dense(128, classes, norm=False, slope=1.0)

    def forward(self, points: Tensor) -> Tensor:
        levels = [(points[:, :, :3], points)]
        for level in self.down:
            levels.append(level(*levels[-1]))
        centres, features = levels.pop()
        for mlp in self.rise:
            xyz, skip = levels.pop()
            features = interpolate(xyz, centres, features)
            centres, features = xyz, mlp(torch.cat([skip, features], 2) if levels else features)
        return self.scores(features)
