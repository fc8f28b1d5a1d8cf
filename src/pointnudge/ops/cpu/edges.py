"""Layers on the edges from centres to their neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import Array, kernel, stored, wide
from pointnudge.ops.cpu.matrices import linear, rounded_up
from pointnudge.ops.cpu.stack import parameters, pooled, unpooled
from pointnudge.ops.cpu.winners import in_tiles
from pointnudge.ops.plain import Layer
from pointnudge.ops.precision import product_dtype


@kernel()
def _gather_max(values: Array, index: Array, best: Array, winner: Array) -> None:
    clouds, centres, k = index.shape
    for group in prange(clouds * centres):
        b, s = np.int64(group) // centres, np.int64(group) % centres
        top, row = best[b, s], winner[b, s]
        j = np.int32(index[b, s, 0])
        source = values[b, j]
        for c in range(len(top)):
            top[c] = wide(source[c])
            row[c] = j
        for n in range(1, k):
            j = np.int32(index[b, s, n])
            source = values[b, j]
            for c in range(len(top)):
                value, held, holder = wide(source[c]), top[c], row[c]
                top[c] = value if value > held else held
                row[c] = j if value > held else holder


@kernel()
def _to_winners(gradient: Array, winner: Array, out: Array) -> None:
    for b in prange(len(out)):
        target = out[b]
        for s in range(winner.shape[1]):
            rows, values = winner[b, s], gradient[b, s]
            for c in range(len(rows)):
                target[np.uint32(rows[c]), c] += values[c]


class _GatherMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        best = torch.empty(*index.shape[:2], values.shape[2], dtype=torch.float32)
        winner = torch.empty_like(best, dtype=torch.int32)
        _gather_max(values, index, best, winner)
        ctx.save_for_backward(winner)
        ctx.shape = values.shape
        return best.to(values.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = torch.zeros(ctx.shape, dtype=torch.float32)
        _to_winners(gradient.float(), *ctx.saved_tensors, out)
        return out, None


def gather_max(values: Tensor, index: Tensor) -> Tensor:
    return _GatherMax.apply(values, index)


@kernel(parallel=False)
def _drop_padding(index: Array, sources: Array, bounds: Array) -> None:
    """List each group's members without the repeats of its first, which cannot change a maximum."""
    count = 0
    for group in range(len(index)):
        bounds[group] = count
        for n in range(index.shape[1]):
            sources[count] = index[group, n]
            count += n == 0 or index[group, n] != index[group, 0]
    bounds[len(index)] = count


@kernel()
def _add_terms(points: Array, centres: Array, sources: Array, bounds: Array, slope: float, out: Array) -> None:
    clouds, count, channels = centres.shape
    for group in prange(clouds * count):
        b, s = np.int64(group) // count, np.int64(group) % count
        centre = centres[b, s]
        for r in range(bounds[group], bounds[group + 1]):
            point, target = points[b, sources[r]], out[r]
            for c in range(channels):
                value = point[c] + centre[c]
                target[c] = stored(value if value > 0 else value * slope, out)


@kernel()
def _to_terms(
    gradient: Array,
    points: Array,
    centres: Array,
    sources: Array,
    bounds: Array,
    slope: float,
    for_points: Array,
    for_centres: Array,
) -> None:
    clouds, count, channels = centres.shape
    for b in prange(clouds):
        for s in range(count):
            centre, for_centre = centres[b, s], for_centres[b, s]
            group = np.int64(b) * count + s
            for r in range(bounds[group], bounds[group + 1]):
                point, for_point, incoming = points[b, sources[r]], for_points[b, sources[r]], gradient[r]
                for c in range(channels):
                    value = wide(incoming[c])
                    value = value if point[c] + centre[c] > 0 else value * slope
                    for_point[c] += value
                    for_centre[c] += value


def edge_values(points: Tensor, centres: Tensor, sources: Tensor, bounds: Tensor, slope: float, then: Layer) -> Tensor:
    """A split layer's output on each edge, in the type that `then` multiplies."""
    rows = torch.empty(len(sources), points.shape[2], dtype=product_dtype(then.weight))
    rows[int(bounds[-1]) :] = 0
    _add_terms(points, centres, sources, bounds, float(slope), rows)
    return rows


def term_gradients(
    gradient: Tensor, points: Tensor, centres: Tensor, sources: Tensor, bounds: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    """The gradients of a split layer's two terms, from that of its edges."""
    found = points.new_zeros(points.shape), centres.new_zeros(centres.shape)
    _to_terms(gradient, points, centres, sources, bounds, float(slope), *found)
    return found


class _SplitLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, centres: Tensor, index: Tensor, slope: float, then: Layer) -> Tensor:
        arguments = points, centres, index.flatten(), torch.arange(0, index.numel() + 1, index.shape[2])
        ctx.save_for_backward(*arguments)
        ctx.slope = slope
        return edge_values(*arguments, slope, then)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        points, centres, sources, bounds = ctx.saved_tensors
        return *term_gradients(gradient, points, centres, sources, bounds, ctx.slope), None, None, None


def edge_rows(point_term: Tensor, centre_term: Tensor, index: Tensor, slope: float, then: Layer) -> Tensor:
    rows = _SplitLayer.apply(point_term.float(), centre_term.float(), index, slope, then)
    return linear(rows, then).view(*index.shape, -1)


class _EdgeMax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        points: Tensor,
        centres: Tensor,
        index: Tensor,
        slope: float,
        layers: Sequence[Layer],
        *parameters: Tensor,
    ) -> Tensor:
        groups = index.flatten(0, 1)
        sources = torch.empty(rounded_up(groups.numel()) + 1, dtype=torch.long)
        bounds = torch.empty(len(groups) + 1, dtype=torch.long)
        _drop_padding(groups, sources, bounds)
        sources = sources[: rounded_up(int(bounds[-1]))]
        ctx.learning, ctx.slope, ctx.slopes = any(ctx.needs_input_grad[5:]), slope, [each.slope for each in layers]
        rows = edge_values(points, centres, sources, bounds, slope, layers[0])
        best, kept = pooled(rows, bounds, None, layers, ctx.learning)
        ctx.save_for_backward(points, centres, sources, *kept)
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        points, centres, sources, *kept = ctx.saved_tensors
        (values, rows, bounds), learned = unpooled(gradient, kept, ctx.slopes, ctx.learning)
        return *term_gradients(values, points, centres, sources[rows], bounds, ctx.slope), None, None, None, *learned


def edge_max(point_term: Tensor, centre_term: Tensor, index: Tensor, slope: float, layers: Sequence[Layer]) -> Tensor:
    step = in_tiles(len(index), index[0].numel() * point_term.shape[2])
    tiles = zip(point_term.float().split(step), centre_term.float().split(step), index.split(step), strict=True)
    best = [_EdgeMax.apply(*tile, slope, layers, *parameters(layers)) for tile in tiles]
    return torch.cat(best).view(*index.shape[:2], -1)
