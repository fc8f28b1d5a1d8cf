# mypy: disable-error-code="no-untyped-def"
"""Maxima fused with the product or the gather before them. Their backward passes visit only the winners."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops import plain
from pointnudge.ops.plain import Layer, activate, product_weight


@triton.jit
def _linear_max(
    x, weight, best, winner, size, inputs, outputs, ROWS: tl.constexpr, DEPTH: tl.constexpr, WIDTH: tl.constexpr
):
    group, o = tl.program_id(0).to(tl.int64), tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    top, holder = tl.full([WIDTH], float("-inf"), tl.float32), tl.zeros([WIDTH], tl.int32)
    for first in range(0, size, ROWS):
        r = first + tl.arange(0, ROWS)[:, None]
        sums = tl.zeros([ROWS, WIDTH], tl.float32)
        for start in range(0, inputs, DEPTH):
            c = start + tl.arange(0, DEPTH)
            rows = tl.load(x + (group * size + r) * inputs + c[None, :], (r < size) & (c[None, :] < inputs), 0.0)
            factors = tl.load(weight + c[:, None] * outputs + o, (c[:, None] < inputs) & (o < outputs), 0.0)
            sums = tl.dot(rows, factors, sums, input_precision="ieee")
        sums = tl.where(r < size, tl.where(sums == sums, sums, float("inf")), float("-inf"))  # NaN wins, as infinity
        value = tl.max(sums, 0)
        holder = tl.where(value > top, tl.min(tl.where(sums == value[None, :], r, size), 0), holder)
        top = tl.maximum(top, value)
    tl.store(best + group * outputs + o, tl.where(top == float("inf"), float("nan"), top), o < outputs)
    tl.store(winner + group * outputs + o, holder, o < outputs)


@triton.jit(do_not_specialize=["size", "inputs", "outputs"])
def _to_winning_rows(gradient, winner, weight, out, size, inputs, outputs, DEPTH: tl.constexpr):
    """One thread adds to each column, in the order of the outputs, so the sums are the same in every run."""
    group, c = tl.program_id(0).to(tl.int64), tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)
    for o in range(outputs):
        factor, row = tl.load(gradient + group * outputs + o), tl.load(winner + group * outputs + o)
        live = c < tl.where(factor != 0, inputs, 0)
        source = tl.load(weight + o * inputs + c, live, 0.0).to(tl.float32)
        tl.atomic_add(out + (group * size + row) * inputs + c, factor * source, live, sem="relaxed")


class _LinearMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        (groups, size, inputs), outputs = x.shape, len(weight)
        best, winner = (x.new_empty(groups, outputs, dtype=dtype) for dtype in (torch.float32, torch.int32))
        arguments = x.contiguous(), weight.T.contiguous(), best, winner, size, inputs, outputs
        _linear_max[groups, triton.cdiv(outputs, 128)](*arguments, ROWS=32, DEPTH=32, WIDTH=128)
        ctx.save_for_backward(winner, weight.contiguous())
        ctx.shape = x.shape
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (groups, size, inputs), out = ctx.shape, gradient.new_zeros(ctx.shape)
        arguments = gradient.contiguous(), *ctx.saved_tensors, out, size, inputs, gradient.shape[1]
        _to_winning_rows[groups, triton.cdiv(inputs, 32)](*arguments, DEPTH=32, num_warps=1)
        return out, None


def stack_max(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    *earlier, last = layers
    if torch.is_grad_enabled() and last.weight.requires_grad:  # the kernels give no gradient for the weight
        return plain.stack_max(x, layers)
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
