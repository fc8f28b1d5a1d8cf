"""Matrix products with their bias and activation fused."""

import platform
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from pointnudge.ops.cpu.kernel import Array, kernel
from pointnudge.ops.cpu.tiles import NO_BIAS, ROWS, aligned_zeros, multiply, pack, panel_width
from pointnudge.ops.plain import Layer, activate, product_weight
from pointnudge.ops.precision import product_dtype

# On x86 `torch.mm` uses MKL, which runs at half of oneDNN's rate on AMD processors.
_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")

_SMALL = 2**15  # weights, up to which a float32 layer is faster in our own kernel
_BLOCK = 16 * ROWS  # rows that meet each panel while it is in the cache


@kernel()
def _small_product(
    x: Array, weight: Array, transposed: bool, bias: Array, slope: float, width: int, out: Array
) -> None:
    panels = aligned_zeros(out.shape[1] // width, x.shape[1] + 1, width, x)
    for p in range(len(panels)):
        if transposed:
            pack(weight.T, bias, p * width, panels[p])
        else:
            pack(weight, bias, p * width, panels[p])
    for block in prange((len(x) + _BLOCK - 1) // _BLOCK):
        rows = slice(np.int64(block) * _BLOCK, (np.int64(block) + 1) * _BLOCK)
        for p in range(len(panels)):
            multiply(x[rows], panels[p], panels[p, -1], slope, out[rows, p * width :])


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, slope: float = 1.0) -> Tensor:
    """activate(x·weightᵀ + bias) for a matrix `x`, outside autograd."""
    if x.dtype == torch.float32 and weight.numel() <= _SMALL:
        outputs, transposed = weight.shape[0], weight.stride(0) == 1
        width = panel_width(outputs)
        out = x.new_empty(x.shape[0], outputs + -outputs % width)
        stored = weight.T if transposed else weight
        _small_product(x, stored, transposed, NO_BIAS if bias is None else bias, float(slope), width, out)
        return out[:, :outputs].contiguous() if outputs % width else out
    if not _ONEDNN or (x.dtype == torch.bfloat16 and not _bfloat16_in_onednn()):
        return activate(functional.linear(x, weight, bias), slope)
    if len(x) == 1:  # a lone row would be summed in another order, and its cloud would depend on its batch
        return product(x.repeat(2, 1), weight, bias, slope)[:1]
    if not weight.T.is_contiguous():  # given a slice of a matrix, oneDNN falls back to a scalar loop
        weight = weight.contiguous()
    name, settings = ("none", []) if slope == 1 else ("leaky_relu", [slope]) if slope else ("relu", [])
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, name, settings, "")


def rounded_up(rows: int) -> int:
    """At most a sixteenth more than `rows`, or 64. oneDNN compiles a kernel per row count, so few are used."""
    unit = max(1 << rows.bit_length() >> 5, 64)
    return max(-(-rows // unit), 1) * unit


def _bfloat16_in_onednn() -> bool:
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def through_activation(gradient: Tensor, output: Tensor, slope: float) -> Tensor:
    """The gradient before an activation, from the gradient and the value after it."""
    if slope == 1:
        return gradient
    return torch.ops.aten.leaky_relu_backward(gradient, output, slope, True)


def affine_gradients(
    gradient: Tensor, x: Tensor | None, weight: Tensor, needed: tuple[bool, ...]
) -> tuple[Tensor | None, ...]:
    """Gradients of x·weightᵀ + bias for those of the three that are `needed`."""
    return (
        product(gradient, weight.T) if needed[0] else None,
        None if x is None else product(gradient.T, x.T) if x.dtype == torch.float32 else gradient.T @ x,
        (gradient.new_ones(1, len(gradient)) @ gradient)[0] if needed[2] else None,
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
        y = product(x, weight, bias, slope)
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight, y if slope != 1 else None)
        ctx.slope = slope
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        gradient = through_activation(gradient.contiguous(), y, ctx.slope)
        return *affine_gradients(gradient, x, weight, ctx.needs_input_grad), None


def linear(x: Tensor, layer: Layer) -> Tensor:
    dtype = product_dtype(layer.weight)
    rows = x.reshape(-1, x.shape[-1]).to(dtype)
    y = _Linear.apply(rows, product_weight(layer), layer.bias.to(dtype), layer.slope)
    return y.view(*x.shape[:-1], len(layer.weight))
