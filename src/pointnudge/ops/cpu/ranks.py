"""A linear layer fused with the trimmed maximum that follows it."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops import plain
from pointnudge.ops.cpu.kernel import Array, kernel, part, wide
from pointnudge.ops.cpu.matrices import product
from pointnudge.ops.precision import product_dtype

_BLOCK = 64  # channels ranked together, so that their running ranks stay in the first-level cache
_DEEPEST = 512  # the kernel's cost grows with the square of the last rank; beyond this one, `topk` is faster
_TILE = 2**19  # products held at once
_LOWEST = np.iinfo(np.int64).min


@part
def _fill_keys(values: Array, row: int, keys: Array) -> None:
    """A value and its row share one integer that sorts like the value, so that no two keys are equal."""
    for c in range(len(values)):
        bits = np.int64(np.float32(wide(values[c])).view(np.int32))
        keys[c] = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | row


@part
def _largest(keys: Array, count: int) -> Array:
    """The `count` largest in each column of `keys` (R, _BLOCK), which it overwrites. An insertion has no branch."""
    top = np.full((count, _BLOCK), _LOWEST)
    for r in range(len(keys)):
        for rank in range(count):
            for c in range(_BLOCK):
                held, key = top[rank, c], keys[r, c]
                top[rank, c], keys[r, c] = max(held, key), min(held, key)
    return top


@part
def _contenders(y: Array, start: int, width: int, last: int) -> Array:
    """Keys (R, _BLOCK) that include the `last` largest in each channel of `y` (N, C) from `start` on.

    Of the maxima of several groups of rows, the one at that rank is a floor under them, and few other keys pass it.
    """
    keys, maxima = np.full(_BLOCK, _LOWEST), np.full((min(2 * last, len(y)), _BLOCK), _LOWEST)
    for r in range(len(y)):
        _fill_keys(y[r, start : start + width], r, keys)
        group = maxima[r % len(maxima)]
        for c in range(_BLOCK):
            group[c] = max(group[c], keys[c])
    floor, found = _largest(maxima, last)[last - 1], np.empty((len(y) + 1, _BLOCK), np.int64)
    counts = np.zeros(_BLOCK, np.uint32)
    for r in range(len(y)):
        _fill_keys(y[r, start : start + width], r, keys)
        passes = False
        for c in range(width):
            passes |= keys[c] >= floor[c]
        for c in range(width if passes else 0):
            found[counts[c], c] = keys[c]
            counts[c] += keys[c] >= floor[c]
    most = np.int64(counts.max())
    for c in range(_BLOCK):
        for r in range(np.int64(counts[c]), most):
            found[r, c] = _LOWEST
    return found[:most]


@kernel()
def _rank(y: Array, first: int, last: int, mean: Array, chosen: Array) -> None:
    """Of `y` (B, N, C), the rows at ranks `first` to `last` in each channel (B, C, R), and their mean (B, C)."""
    clouds, _, channels = y.shape
    blocks = (channels + _BLOCK - 1) // _BLOCK
    for job in prange(clouds * blocks):
        b, start = np.int64(job) // blocks, np.int64(job) % blocks * _BLOCK
        width = min(_BLOCK, channels - start)
        top = _largest(_contenders(y[b], start, width, last), last)
        for c in range(width):
            total = np.float32(0)
            for rank in range(first, last):
                row = top[rank, c] & 0xFFFFFFFF
                chosen[b, start + c, rank - first] = row
                total += wide(y[b, row, start + c])
            mean[b, start + c] = total / (last - first)


@kernel()
def _to_rows(gradient: Array, chosen: Array, weight: Array, out: Array) -> None:
    for b in prange(len(chosen)):
        for c in range(chosen.shape[1]):
            share, source = gradient[b, c], weight[c]
            for row in chosen[b, c]:
                target = out[b, row]
                for i in range(len(source)):
                    target[i] += share * source[i]


@kernel()
def _to_weight(gradient: Array, chosen: Array, x: Array, out: Array) -> None:
    for b in range(len(chosen)):
        for c in prange(chosen.shape[1]):
            share, target = gradient[b, c], out[c]
            for row in chosen[b, c]:
                source = x[b, row]
                for i in range(len(source)):
                    target[i] += share * wide(source[i])


class _TrimmedMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, first: int, last: int) -> Tensor:
        clouds, count, _ = x.shape
        dtype, outputs = product_dtype(weight), len(weight)
        x, cast = x.to(dtype), weight.to(dtype)
        mean = torch.empty(clouds, outputs, dtype=torch.float32)
        chosen = torch.empty(clouds, outputs, last - first, dtype=torch.int32)
        size = max(_TILE * torch.get_num_threads() // (count * outputs), 1)
        for tile, *results in zip(x.split(size), mean.split(size), chosen.split(size), strict=True):
            y = product(tile.flatten(0, 1), cast, cast.new_zeros(outputs), 1.0)
            _rank(y.view(len(tile), count, outputs), first, last, *results)
        ctx.save_for_backward(x, weight, chosen)
        return mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, chosen = ctx.saved_tensors
        gradient, for_rows, for_weight = gradient / chosen.shape[2], None, None
        if ctx.needs_input_grad[0]:
            _to_rows(gradient, chosen, weight, for_rows := torch.zeros(x.shape, dtype=torch.float32))
        if ctx.needs_input_grad[1]:
            _to_weight(gradient, chosen, x, for_weight := torch.zeros(weight.shape, dtype=torch.float32))
        return for_rows, for_weight, None, None


def trimmed_max(x: Tensor, weight: Tensor, first: int, last: int) -> Tensor:
    if last > _DEEPEST:
        return plain.trimmed_max(x, weight, first, last)
    return _TrimmedMax.apply(x, weight, first, last)
