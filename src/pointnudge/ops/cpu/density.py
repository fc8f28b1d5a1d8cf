"""PointConv's kernel density and its gradient, without the N × N matrix."""

from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.kernel import FUSED, Array, kernel

# Taylor coefficients of 2^x, highest first; on [−½, ½] they are exact to float32.
_SERIES = tuple(np.float32(np.log(2) ** n / np.prod(np.arange(1, n + 1))) for n in range(6, -1, -1))


@numba.njit(fastmath=FUSED)
def _exp2(x: np.float32) -> np.float32:
    """2^x for x ≤ 0, in operations that vectorise, which the C library's does not."""
    x = x if x > np.float32(-80) else np.float32(-80)
    whole = np.floor(x + np.float32(0.5))
    value = np.float32(0)
    for coefficient in _SERIES:
        value = value * (x - whole) + coefficient
    return value * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel()
def _kernel_sums(axes: Array, rate: float, out: Array) -> None:
    clouds, _, count = axes.shape
    for row in prange(clouds * count):
        b, i = np.int64(row) // count, np.int64(row) % count
        x, y, z = axes[b, 0], axes[b, 1], axes[b, 2]
        total = np.float32(0)
        for j in range(count):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            total += _exp2(rate * (dx * dx + dy * dy + dz * dz))
        out[b, i] = total


@kernel()
def _kernel_pulls(axes: Array, gradient: Array, rate: float, out: Array) -> None:
    clouds, _, count = axes.shape
    for row in prange(clouds * count):
        b, i = np.int64(row) // count, np.int64(row) % count
        x, y, z, incoming = axes[b, 0], axes[b, 1], axes[b, 2], gradient[b]
        along_x = along_y = along_z = np.float32(0)
        for j in range(count):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            pull = (incoming[i] + incoming[j]) * _exp2(rate * (dx * dx + dy * dy + dz * dz))
            along_x, along_y, along_z = along_x + pull * dx, along_y + pull * dy, along_z + pull * dz
        out[b, i, 0], out[b, i, 1], out[b, i, 2] = along_x, along_y, along_z


class _Density(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, xyz: Tensor, bandwidth: float) -> Tensor:
        ctx.save_for_backward(xyz)
        ctx.bandwidth, ctx.rate = bandwidth, float(-0.5 / np.log(2) / bandwidth**2)
        out = xyz.new_empty(xyz.shape[:2])
        _kernel_sums(xyz.mT, ctx.rate, out)
        return out / xyz.shape[1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (xyz,) = ctx.saved_tensors
        out = xyz.new_empty(xyz.shape)
        _kernel_pulls(xyz.mT, gradient, ctx.rate, out)
        return out / (xyz.shape[1] * ctx.bandwidth**2), None


def density(xyz: Tensor, bandwidth: float) -> Tensor:
    return _Density.apply(xyz, bandwidth)
