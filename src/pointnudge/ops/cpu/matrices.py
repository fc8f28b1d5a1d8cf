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
from pointnudge.ops.cpu.tiles import ROWS, WIDTH, panels, tile
from pointnudge.ops.plain import Layer, activate, product_weight
from pointnudge.ops.precision import product_dtype

# On x86 `torch.mm` uses MKL, which runs at half of oneDNN's rate on AMD processors.
_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")

_SMALL = 2**15  # weights, up to which a float32 layer is faster in our own kernel
_BLOCK = 16 * ROWS  # rows that meet each panel while it is in the cache


@kernel()
def _small_product(x: Array, packed: Array, slope: float, out: Array) -> None:
    for block in prange((len(x) + _BLOCK - 1) // _BLOCK):
        sums, start = np.empty((ROWS, WIDTH), np.float32), np.int64(block) * _BLOCK
        for p in range(len(packed)):
            panel, column, width = packed[p], np.uint64(p * WIDTH), min(WIDTH, out.shape[1] - p * WIDTH)
            for first in range(start, min(start + _BLOCK, len(x)), ROWS):
                tile(x, first, panel, sums)
                for n in range(min(ROWS, len(x) - first)):
                    for c in range(width):
                        value = sums[n, c]
                        out[first + n, column + np.uint64(c)] = value if value > 0 else value * slope


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, slope: float = 1.0) -> Tensor:
    """activate(x·weightᵀ + bias) for a matrix `x`, outside autograd."""
    if x.dtype == torch.float32 and weight.numel() <= _SMALL:
        out = x.new_empty(x.shape[0], weight.shape[0])
        _small_product(x, panels(weight, bias), float(slope), out)
        return out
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


class _WeightedSums(torch.autograd.Function):
    """Autograd's own backward pass would transpose the large gradient of the values."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(values, weights)
        return values.mT @ weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        values, weights = ctx.saved_tensors
        return weights @ gradient.mT, values @ gradient


def weighted_sums(values: Tensor, weights: Tensor) -> Tensor:
    return _WeightedSums.apply(values, weights.to(values.dtype))
