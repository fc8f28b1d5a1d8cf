"""PointMLP and PointMLP-elite (Ma et al., 2022)."""

from contextlib import nullcontext
from typing import cast

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.grouping import edge_ends, unbiased
from pointnudge.networks.blocks.initialisation import starting_small, with_spread_biases
from pointnudge.networks.blocks.layers import MLP, chain, head
from pointnudge.networks.blocks.neighbourhoods import NearestGrouping
from pointnudge.ops import Layer


def _branches(width: int, inner: int, blocks: int) -> nn.ModuleList:
    return nn.ModuleList(starting_small(MLP([width, inner, width], last_slope=1.0)) for _ in range(blocks))


class Stage(NearestGrouping):
    """Normalised differences from each centre, residual blocks, a maximum over neighbours, and more blocks."""

    def __init__(self, count: int, inputs: int, width: int, inner: int, blocks: int) -> None:
        super().__init__(count, 24)
        # A stage that starts by passing on its centres' features learns twice as fast as with α = 1.
        self.alpha, self.beta = nn.Parameter(torch.full((inputs,), 0.2)), nn.Parameter(torch.zeros(inputs))
        self.first = MLP([2 * inputs, width])
        nn.init.constant_(self.first.get_parameter("layers.0.norm.bias"), 0.7)
        self.on_edges, self.on_centres = _branches(width, inner, blocks), _branches(width, inner, blocks)

    def forward(self, xyz: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        xyz, index = self.groups(xyz)
        centres = ops.gather(features, index[:, :, 0])
        scaled = features * (self.alpha / (ops.edge_spread(features, index)[:, None, None] + 1e-5))
        first, *rest = self._edge_layers(scaled, centres, index)
        on_difference, on_centre = first.weight.chunk(2, 1)
        # Neighbours' terms nearly cancel in a trained network, so in bfloat16 they would spoil an attack's gradient.
        with nullcontext() if self.training else ops.low_precision(False):
            point_term = unbiased(scaled, on_difference).to(features.dtype)
        centre_term = ops.linear(centres, Layer(on_centre, first.bias + on_difference @ self.beta, 1.0))
        x = ops.edge_residual_max(point_term, centre_term - ops.gather(point_term, index[:, :, 0]), index, rest)
        for branch in self.on_centres:
            x = torch.relu(x + branch(x))
        return xyz, x

    def _edge_layers(self, scaled: Tensor, centres: Tensor, index: Tensor) -> list[Layer]:
        """The layers on [scaled neighbour − scaled centre + β, centre] as affine maps."""
        if not self.training:
            return [dense.fold() for mlp in (self.first, *self.on_edges) for dense in cast(MLP, mlp)]
        count, sample = index.numel(), self.first.sample or index.numel()
        edges = (torch.arange(count) if count <= sample else torch.randint(count, (sample,))).to(index.device)
        neighbour, centre = edge_ends(index, edges, scaled, centres)
        origin = edge_ends(index, edges - edges % index.shape[2], scaled, centres)[0]
        x = torch.cat([neighbour - origin + self.beta, centre], 1)
        layers = self.first.fold_on(x)
        x = chain(x, layers)
        for number, branch in enumerate(self.on_edges):
            if number:
                x = torch.relu(x + chain(x, layers[-2:]))
            layers += cast(MLP, branch).fold_on(x)
        return layers


class PointMLP(Network):
    architecture = "pointmlp"
    allows_low_precision = True

    def __init__(self, classes: int = 40, channels: int = 3, elite: bool = True) -> None:
        super().__init__(classes=classes, channels=channels, elite=elite)
        widths = (32, 64, 128, 256, 256) if elite else (64, 128, 256, 512, 1024)
        blocks = (1, 1, 2, 1) if elite else (2, 2, 2, 2)
        self.embedding = with_spread_biases(MLP([channels, widths[0]]))
        self.stages = nn.ModuleList(
            Stage(512 >> n, widths[n], width, width // 4 if elite else width, blocks[n])
            for n, width in enumerate(widths[1:])
        )
        self.head = head([widths[-1], 512, 256, classes], dropout=0.2)

    def forward(self, points: Tensor) -> Tensor:
        xyz, features = points[:, :, :3], self.embedding(points).to(points.dtype)
        for stage in self.stages:
            xyz, features = stage(xyz, features)
        return self.head(features.max(1).values)
