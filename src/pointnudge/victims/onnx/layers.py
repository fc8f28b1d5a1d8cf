"""ONNX's network layers, in torch. See `operators`."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.victims.onnx.operators import Attributes, Operator


def _padded(x: Tensor, pads: list[int], value: float = 0.0) -> Tensor:
    """ONNX lists every axis's start and then every end; torch lists pairs, from the last axis."""
    axes = len(pads) // 2
    pairs = [size for axis in reversed(range(axes)) for size in (pads[axis], pads[axes + axis])]
    return functional.pad(x, pairs, value=value) if any(pads) else x


def _convolution(node: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    x = _padded(x, node.get("pads", []))
    return convolve(x, weight, bias, node.get("strides", 1), 0, node.get("dilations", 1), node.get("group", 1))


def _pooling(kind: str, padding: float) -> Operator:
    def operator(node: Attributes, x: Tensor) -> Tensor:
        pool = getattr(functional, f"{kind}_pool{x.ndim - 2}d")
        x = _padded(x, node.get("pads", []), padding)
        return pool(x, node["kernel_shape"], node.get("strides", 1), ceil_mode=bool(node.get("ceil_mode")))

    return operator


def _gemm(node: Attributes, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    product = node.get("alpha", 1) * (a.T if node.get("transA") else a) @ (b.T if node.get("transB") else b)
    return product if c is None else product + node.get("beta", 1) * c


def _softmax(function: Callable[[Tensor, int], Tensor]) -> Operator:
    def operator(node: Attributes, x: Tensor) -> Tensor:
        if node["opset"] >= 13:
            return function(x, node.get("axis", -1))
        return function(x.flatten(node.get("axis", 1)), -1).view_as(x)  # earlier, over all axes from that one on

    return operator


def _batch_norm(node: Attributes, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=node.get("epsilon", 1e-5))


def _instance_norm(node: Attributes, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.instance_norm(x, weight=scale, bias=bias, eps=node.get("epsilon", 1e-5))


def _layer_norm(node: Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    scaled = functional.layer_norm(x, x.shape[node.get("axis", -1) :], eps=node.get("epsilon", 1e-5)) * scale
    return scaled if bias is None else scaled + bias


def _pad(node: Attributes, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None) -> Tensor:
    return _padded(
        x, node["pads"] if pads is None else pads.tolist(), node.get("value", 0) if value is None else value.item()
    )


LAYERS: dict[str, Operator] = {
    "AveragePool": _pooling("avg", 0.0),
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "Elu": lambda node, x: functional.elu(x, node.get("alpha", 1.0)),
    "Gelu": lambda node, x: functional.gelu(x, approximate=node.get("approximate", "none")),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda node, x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda node, x: x.amax(list(range(2, x.ndim)), keepdim=True),
    "HardSigmoid": lambda node, x: (node.get("alpha", 0.2) * x + node.get("beta", 0.5)).clamp(0, 1),
    "HardSwish": lambda node, x: functional.hardswish(x),
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda node, x: functional.leaky_relu(x, node.get("alpha", 0.01)),
    "LogSoftmax": _softmax(torch.log_softmax),
    "MaxPool": _pooling("max", -torch.inf),
    "Pad": _pad,
    "PRelu": lambda node, x, slope: torch.where(x < 0, x * slope, x),
    "Softmax": _softmax(torch.softmax),
    "Softplus": lambda node, x: functional.softplus(x),
}
