"""PCT, the point cloud transformer (Guo et al., 2021), as in the PyTorch port that ModelNet40-C uses."""

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import split_differences, unbiased
from pointnudge.networks.blocks.initialisation import starting_small, with_spread_biases
from pointnudge.networks.blocks.layers import MLP, Dense, head
from pointnudge.networks.blocks.neighbourhoods import NearestGrouping


class NeighbourEmbedding(NearestGrouping):
    """The maximum over each centre's neighbours of two layers on [neighbour − centre, centre]."""

    def __init__(self, count: int, inputs: int) -> None:
        super().__init__(count, 32)
        self.mlp = MLP([2 * inputs] * 3)

    def forward(self, xyz: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        xyz, index = self.groups(xyz)
        centres = ops.gather(features, index[:, :, 0])
        return xyz, ops.edge_max(*split_differences(self.mlp, features, centres, index))


class OffsetAttention(nn.Module):
    """Adds to each point a layer on its offset from what it attends to. Queries and keys share one map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(nn.Linear(width, width // 4).weight)
        self.values = Dense(width, width, norm=False, slope=1.0)
        self.offset = starting_small(MLP([width, width]))

    def forward(self, x: Tensor) -> Tensor:
        keys, values = unbiased(x, self.keys).to(self.keys.dtype), ops.linear(x, self.values.fold())
        attention = (keys @ keys.mT).softmax(2)
        attention = attention / (1e-9 + attention.sum(1, keepdim=True))
        return x + self.offset(x - attention.to(values.dtype).mT @ values)


class PCT(Network):
    architecture = "pct"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3) -> None:
        super().__init__(classes=classes, channels=channels)
        self.embedding = with_spread_biases(MLP([channels, 64, 64]))
        self.fine, self.coarse = NeighbourEmbedding(512, 64), NeighbourEmbedding(256, 128)
        self.before_attention = MLP([256, 256, 256])
        self.attention = nn.ModuleList(OffsetAttention(256) for _ in range(4))
        self.whole = MLP([1280, 1024], slope=0.2)
        self.head = head([1024, 512, 256, classes], dropout=0.2, slope=0.2)

    def forward(self, points: Tensor) -> Tensor:
        _, local = self.coarse(*self.fine(points[:, :, :3], self.embedding(points)))
        x, outputs = self.before_attention(local), []
        for block in self.attention:
            outputs.append(x := block(x))
        return self.head(self.whole.max(torch.cat([*outputs, local.to(x.dtype)], 2)))
