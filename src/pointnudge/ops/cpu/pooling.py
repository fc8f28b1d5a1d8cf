"""A linear layer fused with the pooling after it, one cache-sized tile at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import Array, kernel, stored, wide
from pointnudge.ops.cpu.matrices import affine_gradients, product
from pointnudge.ops.plain import Layer, activate
from pointnudge.ops.precision import product_dtype

_TILE = 2**20  # elements of a product held at once, per thread


def in_tiles(count: int, elements_each: int) -> int:
    """How many of `count` items to handle at once."""
    return min(count, max(_TILE // max(elements_each, 1), 1) * torch.get_num_threads())


@kernel()
def _segment_max(y: Array, bounds: Array, best: Array, winner: Array) -> None:
    for segment in prange(len(best)):
        first = bounds[segment] - bounds[0]
        top, row = best[segment], winner[segment]
        for c in range(len(top)):
            top[c] = wide(y[first, c])
            row[c] = 0
        for r in range(1, bounds[segment + 1] - bounds[segment]):
            values = y[first + r]
            for c in range(len(top)):
                value, held, holder = wide(values[c]), top[c], row[c]
                top[c] = value if value > held else held
                row[c] = np.int32(r) if value > held else holder


@kernel()
def _to_winning_rows(gradient: Array, winner: Array, bounds: Array, weight: Array, out: Array) -> None:
    """Each row of `out` is the sum of gradient × weight over the channels that it won."""
    channels, width = weight.shape
    block = max(len(winner) // 16, 1)
    for task in prange((len(winner) + block - 1) // block):
        total = np.empty(width, np.float32)
        earlier = np.empty(channels, np.int32)
        for segment in range(task * block, min((task + 1) * block, len(winner))):
            latest = np.full(bounds[segment + 1] - bounds[segment], -1, np.int32)
            for o in range(channels):  # a linked list of channels per row
                r = winner[segment, o]
                earlier[o] = latest[r]
                latest[r] = o if gradient[segment, o] != 0 else latest[r]
            for r in range(len(latest)):
                for c in range(width):
                    total[c] = 0
                link = latest[r]
                while link >= 0:
                    scale, source = gradient[segment, link], weight[link]
                    for c in range(width):
                        total[c] += scale * source[c]
                    link = earlier[link]
                target = out[bounds[segment] + r]
                for c in range(width):
                    target[c] = stored(total[c], out)


@kernel()
def _from_winning_rows(gradient: Array, winner: Array, bounds: Array, x: Array, out: Array) -> None:
    for block in prange((len(out) + 63) // 64):
        for segment in range(len(winner)):
            for o in range(block * 64, min(block * 64 + 64, len(out))):
                scale, source, target = gradient[segment, o], x[bounds[segment] + winner[segment, o]], out[o]
                for c in range(len(target)):
                    target[c] += scale * wide(source[c])


class _SegmentMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bounds: Tensor, step: int) -> Tensor:
        count = len(bounds) - 1
        best = torch.empty(count, len(weight), dtype=torch.float32)
        winner = torch.empty_like(best, dtype=torch.int32)
        cast = weight.to(x.dtype)
        for first in range(0, count, step):
            last = min(first + step, count)
            rows = x[int(bounds[first]) : int(bounds[last]) if last < count else None]
            _segment_max(product(rows, cast), bounds[first : last + 1], best[first:last], winner[first:last])
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight, bounds, winner)
        ctx.shape, ctx.dtype = x.shape, x.dtype
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bounds, winner = ctx.saved_tensors
        for_x = for_weight = None
        if ctx.needs_input_grad[0]:
            for_x = torch.empty(ctx.shape, dtype=ctx.dtype)
            for_x[int(bounds[-1]) :] = 0
            _to_winning_rows(gradient, winner, bounds, weight, for_x)
        if x is not None:
            for_weight = weight.new_zeros(weight.shape)
            _from_winning_rows(gradient, winner, bounds, x, for_weight)
        return for_x, for_weight, None, None


def segment_max(rows: Tensor, bounds: Tensor, layer: Layer, step: int) -> Tensor:
    """`layer`, then the maximum over each run of `rows` between `bounds`, `step` runs at a time."""
    best = _SegmentMax.apply(rows.to(product_dtype(layer.weight)), layer.weight, bounds, step)
    return activate(best + layer.bias, layer.slope)  # both are monotone, so they can follow the maximum


def linear_max(x: Tensor, layer: Layer) -> Tensor:
    *groups, size, channels = x.shape
    rows = x.reshape(-1, channels)
    bounds = torch.arange(0, len(rows) + 1, size)
    step = in_tiles(len(bounds) - 1, size * len(layer.weight))
    return segment_max(rows, bounds, layer, step).view(*groups, -1)


@kernel()
def _spread(y: Array, gradient: Array, winner: Array, slope: float, out: Array) -> None:
    """The gradient before the activation of `y` (B, N, C), from those of its maximum and mean."""
    clouds, count, channels = y.shape
    for row in prange(clouds * count):
        b, r = np.int64(row) // count, np.int64(row) % count
        values, target, winners = y[b, r], out[b, r], winner[b]
        of_max, of_mean, share = gradient[b, :channels], gradient[b, channels:], np.float32(1 / count)
        for c in range(channels):
            top = of_max[c]
            value = of_mean[c] * share + (top if winners[c] == np.int32(r) else np.float32(0))
            target[c] = stored(value if wide(values[c]) > 0 else value * slope, out)


class _MaxMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
        clouds, count, _ = x.shape
        rows = x.flatten(0, 1)
        y = product(rows, weight, bias, slope)
        best = torch.empty(clouds, len(weight), dtype=torch.float32)
        winner = torch.empty_like(best, dtype=torch.int32)
        _segment_max(y, torch.arange(0, len(y) + 1, count), best, winner)
        y = y.view(clouds, count, -1)
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight, y, winner)
        ctx.slope = float(slope)
        return torch.cat([best, y.sum(1).float() / count], 1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, y, winner = ctx.saved_tensors
        spread = torch.empty_like(y)
        _spread(y, gradient, winner, ctx.slope, spread)
        for_rows, *others = affine_gradients(spread.flatten(0, 1), rows, weight, ctx.needs_input_grad)
        return None if for_rows is None else for_rows.view(*y.shape[:2], -1), *others, None


def linear_max_mean(x: Tensor, layer: Layer) -> Tensor:
    dtype = product_dtype(layer.weight)
    weight, bias = layer.weight.to(dtype), layer.bias.to(dtype)
    tiles = x.to(dtype).split(in_tiles(len(x), x.shape[1] * len(weight) // 4))
    return torch.cat([_MaxMean.apply(tile, weight, bias, layer.slope) for tile in tiles])
