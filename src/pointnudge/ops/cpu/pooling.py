"""Layers fused with the pooling over a cloud's points that follows them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import Array, kernel, stored, wide
from pointnudge.ops.cpu.matrices import affine_gradients, product
from pointnudge.ops.cpu.stack import parameters, pooled, unpooled
from pointnudge.ops.cpu.winners import in_tiles, segment_max
from pointnudge.ops.plain import Layer
from pointnudge.ops.precision import product_dtype


class _StackMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, size: int, layers: Sequence[Layer], *parameters: Tensor) -> Tensor:
        ctx.learning, ctx.slopes = any(ctx.needs_input_grad[3:]), [layer.slope for layer in layers]
        best, kept = pooled(rows, torch.arange(0, len(rows) + 1, size), size, layers, ctx.learning)
        ctx.save_for_backward(*kept)
        ctx.count = len(rows)
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, rows, bounds), learned = unpooled(gradient, ctx.saved_tensors, ctx.slopes, ctx.learning)
        live = slice(int(bounds[-1]))
        return (
            values.new_zeros(ctx.count, values.shape[1]).index_copy_(0, rows[live], values[live]),
            None,
            None,
            *learned,
        )


def stack_max(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    *groups, size, channels = x.shape
    return _StackMax.apply(x.reshape(-1, channels), size, layers, *parameters(layers)).view(*groups, -1)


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
        segment_max(y, torch.arange(0, len(y) + 1, count), best, winner)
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
