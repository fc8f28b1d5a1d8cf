"""The standard deviation of a cloud's neighbour − centre differences, without forming them."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import Array, kernel


@kernel()
def _sums(values: Array, index: Array, out: Array) -> None:
    """The sum of each cloud's differences, and of their squares."""
    for b in prange(len(index)):
        for s in range(index.shape[1]):
            centre, total, squares = values[b, index[b, s, 0]], np.float32(0), np.float32(0)
            for n in range(1, index.shape[2]):
                point = values[b, index[b, s, n]]
                for c in range(len(centre)):
                    difference = point[c] - centre[c]
                    total += difference
                    squares += difference * difference
            out[b, 0] += total
            out[b, 1] += squares


@kernel()
def _to_values(values: Array, index: Array, means: Array, out: Array) -> None:
    for b in prange(len(index)):
        mean, for_centre = means[b], np.empty(values.shape[2], np.float32)
        for s in range(index.shape[1]):
            centre = values[b, index[b, s, 0]]
            for_centre[:] = 0
            for n in range(1, index.shape[2]):
                point, target = values[b, index[b, s, n]], out[b, index[b, s, n]]
                for c in range(len(centre)):
                    value = point[c] - centre[c] - mean
                    target[c] += value
                    for_centre[c] += value
            out[b, index[b, s, 0]] -= for_centre


class _EdgeSpread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        sums, count = torch.zeros(len(values), 2, dtype=torch.float64), index[0].numel() * values.shape[2]
        _sums(values, index, sums)
        mean = sums[:, 0] / count
        spread = ((sums[:, 1] - count * mean.square()) / (count - 1)).clamp(min=0).sqrt().float()
        ctx.save_for_backward(values, index, mean.float(), spread * (count - 1))
        return spread

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values, index, mean, divisor = ctx.saved_tensors
        out = values.new_zeros(values.shape)
        _to_values(values, index, mean, out)
        return out.mul_(torch.where(divisor > 0, gradient / divisor, 0)[:, None, None]), None


def edge_spread(values: Tensor, index: Tensor) -> Tensor:
    return _EdgeSpread.apply(values.float(), index)
