"""PointConv (Wu et al., 2019), in the form that IF-Defense's and AOF's checkpoints have."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import Grouping, Split, split_relative
from pointnudge.networks.blocks.layers import MLP, chain, head

_TILE = 2**14  # edges handled at once by each CPU thread


class PointConvLevel(Grouping):
    """A density-weighted continuous convolution around `count` centres, or around the mean when it is 1."""

    def __init__(self, count: int, neighbours: int, bandwidth: float, features: int, widths: Sequence[int]):
        super().__init__()
        self.count, self.neighbours, self.bandwidth = count, neighbours, bandwidth
        self.features = MLP([3 + features, *widths])
        self.weights = MLP([3, 8, 8, 16])
        # The paper ends this network in a sigmoid; the released code, and so every checkpoint, in a ReLU.
        self.density = MLP([1, 8, 8, 1])
        self.mix = MLP([16 * widths[-1], widths[-1]])
        last = [*self.density][-1].norm
        assert last is not None
        nn.init.constant_(last.weight, 0.2)  # start with every point weighted, none switched off
        nn.init.constant_(last.bias, 1.0)

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        scale = self.density(ops.density(xyz, self.bandwidth)[:, :, None] / (2.5 * self.bandwidth))
        if self.count == 1:
            centres = xyz.mean(1, keepdim=True)
            index = torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), 1, -1)
        else:
            centres = self.centres(xyz, self.count)
            index = ops.nearest(centres, xyz, self.scaled(self.neighbours))
        scale = ops.gather(scale / self.resolution, index)
        values = split_relative(self.features, xyz, features, centres, index)
        weights = split_relative(self.weights, xyz, None, centres, index)
        step = max(_TILE // index[0].numel(), 1) * torch.get_num_threads() if xyz.is_cpu else len(xyz)
        sums = [
            ops.weighted_sums(value, weight * part).flatten(2)
            for value, weight, part in zip(_rows(values, step), _rows(weights, step), scale.split(step), strict=True)
        ]
        return centres, self.mix(torch.cat(sums))


def _rows(split: Split, step: int) -> Iterator[Tensor]:
    """The MLP's output on every edge, `step` clouds at a time."""
    second, *rest = split.layers
    for points, centres, index in zip(*(tensor.split(step) for tensor in split[:3]), strict=True):
        yield chain(ops.edge_rows(points, centres, index, split.slope, second), rest)


class PointConv(Network):
    """`width` is the first layer's: 64 gives the published network of 19.6M parameters."""

    architecture = "pointconv"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3, width: int = 64) -> None:
        super().__init__(classes=classes, channels=channels, width=width)
        self.fine = PointConvLevel(512, 32, 0.1, channels - 3, [width, width, 2 * width])
        self.coarse = PointConvLevel(128, 64, 0.2, 2 * width, [2 * width, 2 * width, 4 * width])
        self.whole = PointConvLevel(1, 128, 0.4, 4 * width, [4 * width, 8 * width, 16 * width])
        self.head = head([16 * width, 512, 256, classes], dropout=0.3)

    def forward(self, points: Tensor) -> Tensor:
        level = self.fine(points[:, :, :3], points[:, :, 3:] if self.channels > 3 else None)
        return self.head(self.whole(*self.coarse(*level))[1][:, 0].to(points.dtype))
