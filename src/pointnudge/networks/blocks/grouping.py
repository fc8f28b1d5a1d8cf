"""Blocks that pool over each point's neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.blocks.layers import MLP
from pointnudge.ops import Layer


class Grouping(nn.Module):
    """A block with counts of centres or neighbours. Training lowers `resolution` to suit thinned clouds."""

    resolution = 1.0
    random_start = False

    def scaled(self, count: int) -> int:
        return max(round(count * self.resolution), 1)

    def centres(self, xyz: Tensor, count: int) -> Tensor:
        start = torch.randint(xyz.shape[1], (len(xyz),), device=xyz.device) if self.random_start else None
        return ops.gather(xyz, ops.farthest_points(xyz, self.scaled(count), start))


def edge_ends(index: Tensor, edges: Tensor, points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The neighbour's and the centre's row for some of the edges in `index` (B, S, K)."""
    neighbour = edges // index[0].numel() * points.shape[1] + index.flatten()[edges]
    return (
        points.flatten(0, 1).index_select(0, neighbour),
        centres.flatten(0, 1).index_select(0, edges // index.shape[2]),
    )


def unbiased(x: Tensor, weight: Tensor) -> Tensor:
    """x·weightᵀ, with no bias and no activation."""
    return ops.linear(x, Layer(weight, weight.new_zeros(len(weight)), 1.0))


class Split(NamedTuple):
    """An MLP on edges with its first layer multiplied per point: the arguments of `ops.edge_max`."""

    point_term: Tensor
    centre_term: Tensor
    groups: Tensor
    slope: float
    layers: list[Layer]


def split_relative(mlp: MLP, xyz: Tensor, features: Tensor | None, centres: Tensor, index: Tensor) -> Split:
    """`mlp` on [neighbour's xyz − centre, neighbour's features]."""

    def rows(edges: Tensor) -> Tensor:
        neighbour, centre = edge_ends(index, edges, xyz, centres)
        if features is None:
            return neighbour - centre
        return torch.cat([neighbour - centre, edge_ends(index, edges, features, centres)[0]], 1)

    first, *rest = mlp.fold(index.numel(), rows)
    point_term = unbiased(xyz, first.weight[:, :3])
    if features is not None:
        point_term = point_term + unbiased(features, first.weight[:, 3:])
    centre_term = ops.linear(centres, Layer(-first.weight[:, :3], first.bias, 1.0))
    return Split(point_term, centre_term, index, first.slope, rest)


def split_differences(mlp: MLP, points: Tensor, centres: Tensor, index: Tensor) -> Split:
    """`mlp` on [neighbour − centre, centre]."""

    def rows(edges: Tensor) -> Tensor:
        neighbour, centre = edge_ends(index, edges, points, centres)
        return torch.cat([neighbour - centre, centre], 1)

    first, *rest = mlp.fold(index.numel(), rows)
    on_difference, on_centre = first.weight.chunk(2, 1)
    centre_term = ops.linear(centres, Layer(on_centre - on_difference, first.bias, 1.0))
    return Split(unbiased(points, on_difference), centre_term, index, first.slope, rest)


class Ball(NamedTuple):
    radius: float
    neighbours: int
    widths: Sequence[int]


class SetAbstraction(Grouping):
    """PointNet++'s level: pool an MLP over balls around `count` sampled centres, or around every point."""

    def __init__(self, count: int | None, features: int, balls: Sequence[Ball], *, norm: bool = True) -> None:
        super().__init__()
        self.count, self.balls = count, balls
        self.mlps = nn.ModuleList(MLP([3 + features, *ball.widths], norm=norm) for ball in balls)
        self.outputs = sum(ball.widths[-1] for ball in balls)

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        centres = xyz if self.count is None else self.centres(xyz, self.count)
        pooled = []
        for ball, mlp in zip(self.balls, self.mlps, strict=True):
            assert isinstance(mlp, MLP)
            index = ops.ball_query(centres, xyz, ball.radius, self.scaled(ball.neighbours))
            pooled.append(ops.edge_max(*split_relative(mlp, xyz, features, centres, index)))
        return centres, torch.cat(pooled, 2) if len(pooled) > 1 else pooled[0]


def interpolate(xyz: Tensor, centres: Tensor, features: Tensor) -> Tensor:
    """The `features` of `centres` at `xyz`: the three nearest, weighted by inverse squared distance."""
    index = ops.nearest(xyz, centres, 3)
    weights = 1 / ((ops.gather(centres, index) - xyz[:, :, None]).square().sum(3, keepdim=True) + 1e-8)
    return (ops.gather(features, index) * (weights / weights.sum(2, keepdim=True))).sum(2)


class EdgeConv(Grouping):
    """DGCNN's layer: pool an MLP on [neighbour − point, point] over the nearest points in feature space."""

    def __init__(self, inputs: int, widths: Sequence[int], neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.mlp = MLP([2 * inputs, *widths], slope=0.2)

    def forward(self, x: Tensor, space: Tensor | None = None) -> Tensor:
        space = x if space is None else space
        index = ops.nearest(space, space, self.scaled(self.neighbours))
        split = split_differences(self.mlp, x, x, index)
        if split.layers:
            return ops.edge_max(*split)
        return ops.activate(ops.gather_max(split.point_term, index) + split.centre_term, split.slope)
