"""The plain version of every op: its definition, the tests' oracle, and what runs where no kernel does.

B counts clouds, N points, S centres, K neighbours and C channels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.ops.precision import product_dtype


class Layer(NamedTuple):
    """An affine map, then a leaky ReLU. `slope` is 0 for a plain ReLU and 1 for no activation."""

    weight: Tensor  # (out, in)
    bias: Tensor  # (out,)
    slope: float


def product_weight(layer: Layer) -> Tensor:
    """The layer's weight, in the type in which to multiply by it."""
    return layer.weight.to(product_dtype(layer.weight))


def activate(x: Tensor, slope: float) -> Tensor:
    if slope == 1:
        return x
    return functional.leaky_relu(x, slope) if slope else functional.relu(x)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` (B, N, C) at `index` (B, ...), as (B, ..., C)."""
    clouds, count, channels = values.shape
    first = torch.arange(clouds, device=index.device)[:, None] * count
    rows = values.reshape(-1, channels).index_select(0, (index.flatten(1) + first).flatten())
    return rows.view(*index.shape, channels)


def _squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(B, S, N) for xyz, from differences: the expanded form loses near neighbours to rounding."""
    x, y, z = ((queries[:, :, None, axis] - points[:, None, :, axis]).square() for axis in range(3))
    return x + y + z


@torch.no_grad()
def farthest_points(xyz: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    """Indices (B, count), each farthest from those before it, beginning at `start` (B,) or point 0."""
    latest = xyz.new_zeros(len(xyz), dtype=torch.long) if start is None else start
    gap = torch.full_like(xyz[:, :, 0], torch.inf)
    chosen = []
    for _ in range(count):
        chosen.append(latest)
        gap = torch.minimum(gap, _squared_distances(gather(xyz, latest[:, None]), xyz)[:, 0])
        latest = gap.argmax(1)
    return torch.stack(chosen, 1)


@torch.no_grad()
def ball_query(centres: Tensor, xyz: Tensor, radius: float, k: int) -> Tensor:
    """The `k` lowest indices within `radius` of each centre, padded with the first: (B, S, k)."""
    count = xyz.shape[1]
    inside = _squared_distances(centres, xyz) <= radius**2
    index = torch.where(inside, torch.arange(count, device=xyz.device), count)
    index = functional.pad(index, (0, max(k - count, 0)), value=count).topk(k, largest=False).values
    return torch.where(index == count, index[:, :, :1] % count, index)


@torch.no_grad()
def feature_order(queries: Tensor, points: Tensor) -> Tensor:
    """The squared distances (B, S, N) less each query's own squared length, which changes no order."""
    queries, points = queries.float(), points.float()
    return torch.baddbmm(points.square().sum(2)[:, None], queries, points.mT, alpha=-2)


@torch.no_grad()
def nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """Indices (B, S, min(k, N)) of the `points` (B, N, C) nearest each query, nearest first."""
    order = _squared_distances(queries, points) if points.shape[2] == 3 else feature_order(queries, points)
    return order.topk(min(k, points.shape[1]), largest=False).indices


def density(xyz: Tensor, bandwidth: float) -> Tensor:
    """Each point's mean of exp(−d² / 2·bandwidth²) over its cloud: (B, N)."""
    return torch.exp(_squared_distances(xyz, xyz) / (-2 * bandwidth**2)).mean(2)


def linear(x: Tensor, layer: Layer) -> Tensor:
    """`layer` applied along the last axis."""
    dtype = product_dtype(layer.weight)
    return activate(functional.linear(x.to(dtype), product_weight(layer), layer.bias.to(dtype)), layer.slope)


def scaled_linear(x: Tensor, layer: Layer, scale: Tensor) -> Tensor:
    """`layer` on rows (R, C) in full precision, with each output times its `scale` before the bias is added."""
    product = functional.linear(x.to(layer.weight.dtype), layer.weight)
    return activate(layer.bias.addcmul(product, scale), layer.slope)


def stack_max(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    """`layers`, then the maximum over K: (..., K, C) to (..., out)."""
    for layer in layers:
        x = linear(x, layer)
    return x.max(-2).values.to(layers[-1].weight.dtype)


def trimmed_max(x: Tensor, weight: Tensor, first: int, last: int) -> Tensor:
    """`x` (B, N, C) times `weight` (out, C), then each channel's mean from rank `first` to before `last`: (B, out).

    Rank 0 is the largest value.
    """
    dtype = product_dtype(weight)
    return functional.linear(x.to(dtype), weight.to(dtype)).topk(last, 1).values[:, first:].to(weight.dtype).mean(1)


def weighted_sums(values: Tensor, weights: Tensor) -> Tensor:
    """The sums over K of `values` (..., K, C) under each of `weights` (..., K, W): (..., C, W)."""
    return values.mT @ weights.to(values.dtype)


def linear_max_mean(x: Tensor, layer: Layer) -> Tensor:
    """`layer`, then maximum and mean over the points, side by side: (B, N, C) to (B, 2·out)."""
    y = linear(x, layer).to(layer.weight.dtype)
    return torch.cat([y.max(1).values, y.mean(1)], 1)


def gather_max(values: Tensor, index: Tensor) -> Tensor:
    """The maximum of `values` (B, N, C) over each group in `index` (B, S, K): (B, S, C)."""
    return gather(values, index).max(2).values


def edge_rows(point_term: Tensor, centre_term: Tensor, index: Tensor, slope: float, then: Layer) -> Tensor:
    """A layer split into a term per neighbour (B, N, C) and one per centre (B, S, C), and the layer after it.

    Returns one row per edge: (B, S, K, out).
    """
    return linear(activate(gather(point_term, index) + centre_term[:, :, None], slope), then)


def edge_max(point_term: Tensor, centre_term: Tensor, index: Tensor, slope: float, layers: Sequence[Layer]) -> Tensor:
    """A split layer as in `edge_rows`, one or more further `layers`, and the maximum over K: (B, S, out)."""
    return stack_max(activate(gather(point_term, index) + centre_term[:, :, None], slope), layers)


def edge_residual_max(point_term: Tensor, centre_term: Tensor, index: Tensor, layers: Sequence[Layer]) -> Tensor:
    """A split layer with ReLU as in `edge_rows`, residual blocks, and the maximum over K: (B, S, C).

    Each pair of `layers`, one with ReLU and one without, is the branch of a block ReLU(x + branch(x)).
    """
    x = functional.relu(gather(point_term, index) + centre_term[:, :, None])
    for narrow, widen in zip(layers[::2], layers[1::2], strict=True):
        x = functional.relu(x + linear(linear(x, narrow), widen))
    return x.max(2).values.to(layers[-1].weight.dtype)


def edge_spread(values: Tensor, index: Tensor) -> Tensor:
    """One standard deviation (B,) of all differences in `values` (B, N, C) from each group's first member."""
    groups = gather(values, index)
    return (groups - groups[:, :, :1]).flatten(1).std(1)
