"""A layer on one row per cloud. Reading its weights is all the cost, so they are neither folded nor repacked."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops import plain
from pointnudge.ops.cpu.kernel import Array, kernel
from pointnudge.ops.plain import Layer

_COLUMNS = 512  # of the gradient, which stay in the cache while the weights pass by once


@kernel()
def _forward(x: Array, weight: Array, scale: Array, bias: Array, slope: float, out: Array) -> None:
    last = len(weight) - 1
    for block in prange((len(weight) + 3) // 4):  # four outputs at a time share each load of the row
        o = int(np.int64(block)) * 4
        w0, w1, w2, w3 = weight[o], weight[min(o + 1, last)], weight[min(o + 2, last)], weight[min(o + 3, last)]
        for r in range(len(x)):
            row = x[r]
            t0 = t1 = t2 = t3 = np.float32(0)
            for c in range(len(row)):
                t0, t1, t2, t3 = t0 + row[c] * w0[c], t1 + row[c] * w1[c], t2 + row[c] * w2[c], t3 + row[c] * w3[c]
            for n in range(min(4, len(weight) - o)):
                value = (t0, t1, t2, t3)[n] * scale[o + n] + bias[o + n]
                out[r, o + n] = value if value > 0 else value * slope


@kernel()
def _backward(gradient: Array, y: Array, weight: Array, scale: Array, slope: float, out: Array) -> None:
    for block in prange((out.shape[1] + _COLUMNS - 1) // _COLUMNS):
        columns = slice(np.int64(block) * _COLUMNS, (np.int64(block) + 1) * _COLUMNS)
        for o in range(len(weight)):
            source = weight[o, columns]
            for r in range(len(out)):
                factor = gradient[r, o] * scale[o] * (np.float32(1) if y[r, o] > 0 else slope)
                if factor != 0:
                    target = out[r, columns]
                    for c in range(len(target)):
                        target[c] += factor * source[c]


class _ScaledLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Layer, scale: Tensor) -> Tensor:
        y, ctx.slope = x.new_empty(x.shape[0], scale.shape[0]), float(layer.slope)
        _forward(x, layer.weight, scale, layer.bias, ctx.slope, y)
        ctx.save_for_backward(y if layer.slope != 1 else None, layer.weight, scale)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        y, weight, scale = ctx.saved_tensors
        out = gradient.new_zeros(gradient.shape[0], weight.shape[1])
        _backward(gradient, gradient if y is None else y, weight, scale, ctx.slope, out)
        return out, None, None


def scaled_linear(x: Tensor, layer: Layer, scale: Tensor) -> Tensor:
    learning = torch.is_grad_enabled() and any(each.requires_grad for each in (*layer[:2], scale))
    if learning or layer.weight.dtype != torch.float32:
        return plain.scaled_linear(x, layer, scale)
    return _ScaledLinear.apply(x.float(), layer, scale)
