"""PointConv's weighted sums: thousands of matrix products, each too small for `bmm` to be fast."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import Array, kernel
from pointnudge.ops.cpu.tiles import WIDTH, WIDTHS, aligned_zeros, multiply, pack

_BLOCK = 16  # groups that share one scratch array


@kernel()
def _sums(values: Array, weights: Array, zeros: Array, out: Array) -> None:
    for group in prange(len(values)):
        multiply(values[group].T, weights[group], zeros, 1.0, out[group])


@kernel()
def _from_sums(
    gradient: Array, values: Array, weights: Array, zeros: Array, for_values: Array, for_weights: Array
) -> None:
    for block in prange((len(values) + _BLOCK - 1) // _BLOCK):
        panel = aligned_zeros(1, weights.shape[2] + 1, WIDTH, values)[0]
        start = int(np.int64(block)) * _BLOCK
        for group in range(start, min(start + _BLOCK, len(values))):
            multiply(values[group], gradient[group], zeros, 1.0, for_weights[group])
            for first in range(0, values.shape[2], WIDTH):
                pack(gradient[group], zeros[:0], first, panel)
                multiply(weights[group], panel, zeros, 1.0, for_values[group, :, first:])


class _WeightedSums(torch.autograd.Function):
    """Even where `bmm` does the work, autograd's own backward pass would transpose the large gradient of the values."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(values, weights)
        (groups, _, channels), width = values.shape, weights.shape[2]
        ctx.by_kernel = values.dtype == torch.float32 and channels % WIDTH == 0 and width in WIDTHS
        if not ctx.by_kernel:
            return values.mT @ weights
        out = values.new_empty(groups, channels, width)
        _sums(values, weights, values.new_zeros(WIDTH), out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        values, weights = ctx.saved_tensors
        if not ctx.by_kernel:
            return weights @ gradient.mT, values @ gradient
        found = values.new_empty(values.shape), weights.new_empty(weights.shape)
        _from_sums(gradient, values, weights, values.new_zeros(WIDTH), *found)
        return found


def weighted_sums(values: Tensor, weights: Tensor) -> Tensor:
    sums = _WeightedSums.apply(values.flatten(0, -3), weights.flatten(0, -3).to(values.dtype))
    return sums.unflatten(0, values.shape[:-2])
