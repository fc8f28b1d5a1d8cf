# mypy: disable-error-code="no-untyped-def"
"""Maxima fused with the product or the gather before them. Only the winners are kept for the backward pass."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops import plain
from pointnudge.ops.plain import Layer, activate, product_weight

_FLOAT32 = tl.constexpr("tf32x3")  # three products on the tensor cores, which together are as exact as float32


@triton.jit
def _linear_max(
    x, weight, best, winner, size, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr, DEPTH: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Products are (outputs, rows), so that each maximum runs along the axis that a thread holds."""
    blocks: tl.constexpr = (OUTPUTS + WIDTH - 1) // WIDTH
    group, o = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks * WIDTH + tl.arange(0, WIDTH)
    top, holder = tl.full([WIDTH], float("-inf"), tl.float32), tl.zeros([WIDTH], tl.int32)
    for first in range(0, size, ROWS):
        r = first + tl.arange(0, ROWS)[None, :]
        sums = tl.zeros([WIDTH, ROWS], tl.float32)
        for start in range(0, INPUTS, DEPTH):
            c = start + tl.arange(0, DEPTH)
            factors = tl.load(weight + o[:, None] * INPUTS + c, (o[:, None] < OUTPUTS) & (c < INPUTS), 0.0)
            rows = tl.load(x + (group * size + r) * INPUTS + c[:, None], (r < size) & (c[:, None] < INPUTS), 0.0)
            sums = tl.dot(factors, rows, sums, input_precision=_FLOAT32)
        sums = tl.where(r < size, tl.where(sums == sums, sums, float("inf")), float("-inf"))  # NaN wins, as infinity
        value = tl.max(sums, 1)
        holder = tl.where(value > top, tl.min(tl.where(sums == value[:, None], r, size), 1), holder)
        top = tl.maximum(top, value)
    tl.store(best + group * OUTPUTS + o, tl.where(top == float("inf"), float("nan"), top), o < OUTPUTS)
    tl.store(winner + group * OUTPUTS + o, holder, o < OUTPUTS)


@triton.jit
def _to_winning_rows(
    gradient, winner, transposed, out, size, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr, DEPTH: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """A product with the sparse gradient, which exists only in registers. Unlike atomic sums, it repeats exactly."""
    blocks = tl.cdiv(size, ROWS)
    group, r = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    sums = tl.zeros([ROWS, WIDTH], tl.float32)
    for start in range(0, OUTPUTS, DEPTH):
        o = start + tl.arange(0, DEPTH)
        factors = tl.load(transposed + c * OUTPUTS + o[:, None], (o[:, None] < OUTPUTS) & (c < INPUTS), 0.0)
        holders = tl.load(winner + group * OUTPUTS + o, o < OUTPUTS, -1)
        values = tl.load(gradient + group * OUTPUTS + o, o < OUTPUTS, 0.0)
        sparse = tl.where(holders[None, :] == r, values[None, :], 0.0).to(factors.dtype)
        sums = tl.dot(sparse, factors, sums, input_precision=_FLOAT32)
    tl.store(out + (group * size + r) * INPUTS + c, sums, (r < size) & (c < INPUTS))


def _tile(size: int, most: int) -> int:
    return max(min(triton.next_power_of_2(size), most), 16)


class _LinearMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        (groups, size, inputs), outputs = x.shape, len(weight)
        best, winner = (x.new_empty(groups, outputs, dtype=dtype) for dtype in (torch.float32, torch.int32))
        rows, depth = (128, 128) if x.dtype == torch.bfloat16 else (64, 32)
        _linear_max[groups * triton.cdiv(outputs, 64),](
            x.contiguous(), weight.contiguous(), best, winner, size, INPUTS=inputs, OUTPUTS=outputs,
            ROWS=_tile(size, rows), DEPTH=_tile(inputs, depth), WIDTH=64, num_stages=2,
        )  # fmt: skip
        ctx.save_for_backward(winner, weight, x if ctx.needs_input_grad[1] else None)
        ctx.shape = x.shape
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        (groups, size, inputs), (winner, weight, x) = ctx.shape, ctx.saved_tensors
        out, rows, width = weight.new_empty(ctx.shape), _tile(size, 64), _tile(inputs, 128)
        _to_winning_rows[groups * triton.cdiv(size, rows), triton.cdiv(inputs, width)](
            gradient.contiguous(), winner, weight.T.contiguous(), out, size, INPUTS=inputs, OUTPUTS=len(weight),
            ROWS=rows, DEPTH=64 if weight.dtype == torch.bfloat16 else 32, WIDTH=width, num_stages=2,
        )  # fmt: skip
        if x is None:
            return out, None
        dense = x.new_zeros(groups, size, len(weight)).scatter_(1, winner[:, None].long(), gradient[:, None].to(x))
        return out, dense.flatten(0, 1).T @ x.flatten(0, 1)


def stack_max(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    *earlier, last = layers
    for layer in earlier:
        x = plain.linear(x, layer)
    weight = product_weight(last)
    best = _LinearMax.apply(x.reshape(-1, *x.shape[-2:]).to(weight.dtype), weight)
    return activate(best + last.bias, last.slope).view(*x.shape[:-2], -1)  # both are monotone, so they can follow


def edge_max(point_term: Tensor, centre_term: Tensor, index: Tensor, slope: float, layers: Sequence[Layer]) -> Tensor:
    return stack_max(activate(plain.gather(point_term, index) + centre_term[:, :, None], slope), layers)


@triton.jit
def _gather_max(
    values, index, best, winner, groups, size, count, k, channels, GROUPS: tl.constexpr, WIDTH: tl.constexpr
):
    group = tl.program_id(0).to(tl.int64) * GROUPS + tl.arange(0, GROUPS)[:, None]
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    real = (group < groups) & (c < channels)
    top, holder = tl.zeros([GROUPS, WIDTH], tl.float32), tl.zeros([GROUPS, WIDTH], tl.int64)
    for n in range(k):
        member = tl.load(index + group * k + n, group < groups, 0)
        value = tl.load(values + (group // size * count + member) * channels + c, real, 0.0).to(tl.float32)
        wins = (value > top) | (value != value) | (n == 0)
        top, holder = tl.where(wins, value, top), tl.where(wins, member, holder)
    tl.store(best + group * channels + c, top, real)
    tl.store(winner + group * channels + c, holder, real)


class _GatherMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        (clouds, count, channels), (_, size, k) = values.shape, index.shape
        best, winner = values.new_empty(clouds, size, channels), index.new_empty(clouds, size, channels)
        arguments = values.contiguous(), index.contiguous(), best, winner, clouds * size, size, count, k, channels
        _gather_max[triton.cdiv(clouds * size, 16), triton.cdiv(channels, 64)](*arguments, GROUPS=16, WIDTH=64)
        ctx.save_for_backward(winner)
        ctx.shape = values.shape
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        out = gradient.new_zeros(ctx.shape, dtype=torch.float32)
        return out.scatter_add_(1, ctx.saved_tensors[0], gradient.float()), None


def gather_max(values: Tensor, index: Tensor) -> Tensor:
    return _GatherMax.apply(values, index.long())
