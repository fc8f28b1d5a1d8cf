"""DGCNN (Wang et al., 2019)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import EdgeConv
from pointnudge.networks.blocks.layers import MLP, Dense, head


def _stacked(layers: Iterable[nn.Module], x: Tensor, space: Tensor | None = None) -> Tensor:
    """Every layer's output side by side. The first finds its neighbours in `space`."""
    outputs: list[Tensor] = []
    for layer in layers:
        outputs.append(layer(outputs[-1]) if outputs else layer(x, space))
    return torch.cat([output.to(outputs[-1].dtype) for output in outputs], 2)


class DGCNN(Network):
    architecture = "dgcnn"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3, neighbours: int = 20, width: int = 1024) -> None:
        super().__init__(classes=classes, channels=channels, neighbours=neighbours, width=width)
        sizes = [(channels, 64), (64, 64), (64, 128), (128, 256)]
        self.edges = nn.ModuleList(EdgeConv(inputs, [outputs], neighbours) for inputs, outputs in sizes)
        self.whole = MLP([512, width], slope=0.2)
        self.head = head([2 * width, 512, 256, classes], dropout=0.4, slope=0.2)

    def forward(self, points: Tensor) -> Tensor:
        local = _stacked(self.edges, points)
        return self.head(ops.linear_max_mean(local, *self.whole.fold_on(local)))


class DGCNNSegmenter(Network):
    architecture = "dgcnn-segmenter"
    allows_low_precision = True

    def __init__(self, classes: int = 13, channels: int = 9, neighbours: int = 20) -> None:
        super().__init__(classes=classes, channels=channels, neighbours=neighbours)
        sizes = [(channels, [64, 64]), (64, [64, 64]), (64, [64])]
        self.edges = nn.ModuleList(EdgeConv(inputs, widths, neighbours) for inputs, widths in sizes)
        self.whole = MLP([192, 1024], slope=0.2)
        self.decoder = MLP([1216, 512, 256], slope=0.2)
        self.scores = Dense(256, classes, norm=False, slope=1.0)

    def forward(self, points: Tensor) -> Tensor:
        # On S3DIS blocks the first graph is built on the room coordinates.
        local = _stacked(self.edges, points, points[:, :, 6:9] if self.channels == 9 else points[:, :, :3])
        return self.scores(self.decoder.joined(self.whole.max(local), local))
