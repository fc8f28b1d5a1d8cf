# mypy: disable-error-code="no-untyped-def"
"""PointConv's density and its gradient, without the matrix of distances."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cuda.neighbours import query_block


@triton.jit
def _density(xyz, gradient, out, count, rate, QUERIES: tl.constexpr, POINTS: tl.constexpr, BACKWARD: tl.constexpr):
    b, rows, real, x, y, z = query_block(xyz, count, QUERIES)
    first_sum, second_sum = tl.zeros([QUERIES, POINTS], tl.float32), tl.zeros([QUERIES, POINTS], tl.float32)
    third_sum = tl.zeros([QUERIES, POINTS], tl.float32)
    for first in range(0, count, POINTS):
        index = first + tl.arange(0, POINTS)[None, :]
        others, present = b * count + index, index < count
        dx = x - tl.load(xyz + 3 * others, present, 0.0)
        dy = y - tl.load(xyz + 3 * others + 1, present, 0.0)
        dz = z - tl.load(xyz + 3 * others + 2, present, 0.0)
        term = tl.where(present, tl.exp(rate * (dx * dx + dy * dy + dz * dz)), 0.0)
        if BACKWARD:  # each pair counts in the density of both of its points
            term *= 2 * rate * (tl.load(gradient + rows, real, 0.0) + tl.load(gradient + others, present, 0.0))
            first_sum, second_sum, third_sum = first_sum + term * dx, second_sum + term * dy, third_sum + term * dz
        else:
            first_sum += term
    tl.store(out + (3 if BACKWARD else 1) * rows, tl.sum(first_sum, 1)[:, None] / count, real)
    if BACKWARD:
        tl.store(out + 3 * rows + 1, tl.sum(second_sum, 1)[:, None] / count, real)
        tl.store(out + 3 * rows + 2, tl.sum(third_sum, 1)[:, None] / count, real)


def _launch(xyz: Tensor, gradient: Tensor, out: Tensor, rate: float) -> Tensor:
    grid = (len(xyz) * triton.cdiv(xyz.shape[1], 64),)
    _density[grid](xyz, gradient, out, xyz.shape[1], rate, QUERIES=64, POINTS=32, BACKWARD=out.ndim == 3)
    return out


class _Density(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, xyz: Tensor, rate: float) -> Tensor:
        ctx.save_for_backward(xyz)
        ctx.rate = rate
        return _launch(xyz, xyz, xyz.new_empty(xyz.shape[:2]), rate)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (xyz,) = ctx.saved_tensors
        return _launch(xyz, gradient.contiguous(), torch.empty_like(xyz), ctx.rate), None


def density(xyz: Tensor, bandwidth: float) -> Tensor:
    return _Density.apply(xyz.float().contiguous(), -0.5 / bandwidth**2)
