"""ONNX's operators on values, shapes and indices, in torch. Each takes the node's attributes, then its inputs.

Later versions of an operator take as an input what earlier ones took as an attribute, so both are read.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

Attributes = dict[str, Any]
Operator = Callable[..., Any]


def dtype_of(code: int) -> torch.dtype:
    return torch.from_numpy(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(code))).dtype


def _listed(node: Attributes, name: str, given: Tensor | None) -> Any:
    return node.get(name) if given is None else given.flatten().tolist()


def _reduction(function: Callable[..., Tensor]) -> Operator:
    def operator(node: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
        chosen = _listed(node, "axes", axes)
        if not chosen and node.get("noop_with_empty_axes"):
            return x
        keep = bool(node.get("keepdims", 1))
        for axis in sorted((axis % x.ndim for axis in chosen or range(x.ndim)), reverse=True):
            x = function(x, axis, keep)
        return x

    return operator


def _slice(node: Attributes, x: Tensor, *given: Tensor | None) -> Tensor:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (_listed(node, *each) for each in zip(names, (*given, *[None] * 4), strict=False))
    for axis, *bounds in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True):
        x = x.index_select(axis, torch.arange(*slice(*bounds).indices(x.shape[axis])))
    return x


def _unsqueeze(node: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    chosen = _listed(node, "axes", axes)
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(chosen)) for axis in chosen), x)


def _squeeze(node: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return x.squeeze(chosen) if (chosen := _listed(node, "axes", axes)) else x.squeeze()


def _reshape(node: Attributes, x: Tensor, shape: Tensor) -> Tensor:
    sizes = enumerate(shape.tolist())
    return x.reshape([size if size or node.get("allowzero") else x.shape[axis] for axis, size in sizes])


def _split(node: Attributes, x: Tensor, sizes: Tensor | None = None) -> Any:
    chosen, axis = _listed(node, "split", sizes), node.get("axis", 0)
    return x.split(chosen, axis) if chosen else x.chunk(node["outputs"], axis)


def _gather_nd(node: Attributes, x: Tensor, index: Tensor) -> Tensor:
    leading = torch.meshgrid(*map(torch.arange, index.shape[:-1]), indexing="ij") if node.get("batch_dims") else ()
    return x[(*leading[: node.get("batch_dims", 0)], *index.unbind(-1))]


def _scatter(node: Attributes, x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    axis = node.get("axis", 0)
    how = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.get(node.get("reduction", "none"))
    index = index.long() % x.shape[axis]
    return x.scatter(axis, index, updates) if how is None else x.scatter_reduce(axis, index, updates, how)


def _clip(node: Attributes, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    low, high = node.get("min", low), node.get("max", high)
    return x if low is None and high is None else x.clamp(low, high)


def _constant(node: Attributes) -> Tensor:
    return torch.as_tensor(next(value for name, value in node.items() if name.startswith("value")))


def _plain(function: Callable[..., Any]) -> Operator:
    return lambda node, *inputs: function(*inputs)


_SAME_NAME = (
    "Abs", "Acos", "Add", "Asin", "Atan", "Ceil", "Cos", "Erf", "Exp", "Floor", "Greater", "IsInf", "IsNaN", "Less",
    "Log", "MatMul", "Mul", "Neg", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Sqrt", "Sub",
    "Tan", "Tanh", "Where",
)  # fmt: skip
_OTHER_NAME: dict[str, Callable[..., Any]] = {
    "And": torch.logical_and,
    "Div": lambda a, b: a.div(b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, *unused: x,
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "GreaterOrEqual": torch.ge,
    "Identity": lambda x: x,
    "LessOrEqual": torch.le,
    "Max": lambda *all_of: reduce(torch.maximum, all_of),
    "Min": lambda *all_of: reduce(torch.minimum, all_of),
    "NonZero": lambda x: x.nonzero().T,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pow": lambda x, power: x.pow(power).to(x.dtype),
    "Range": lambda start, end, step: torch.arange(start.item(), end.item(), step.item(), dtype=start.dtype),
    "Size": lambda x: torch.tensor(x.numel()),
    "Sum": lambda *all_of: reduce(torch.add, all_of),
    "Tile": lambda x, counts: x.repeat(counts.tolist()),
    "CastLike": lambda x, other: x.to(other.dtype),
}

OPERATORS: dict[str, Operator] = {
    **{name: _plain(getattr(torch, name.lower())) for name in _SAME_NAME},
    **{name: _plain(function) for name, function in _OTHER_NAME.items()},
    "ArgMax": lambda node, x: x.argmax(node.get("axis", 0), bool(node.get("keepdims", 1))),
    "ArgMin": lambda node, x: x.argmin(node.get("axis", 0), bool(node.get("keepdims", 1))),
    "Cast": lambda node, x: x.to(dtype_of(node["to"])),
    "Clip": _clip,
    "Concat": lambda node, *parts: torch.cat(parts, node["axis"]),
    "Constant": _constant,
    "ConstantOfShape": lambda node, shape: node.get("value", torch.zeros(())).reshape(()).expand(shape.tolist()),
    "CumSum": lambda node, x, axis: x.cumsum(int(axis)),
    "Einsum": lambda node, *operands: torch.einsum(node["equation"], *operands),
    "EyeLike": lambda node, x: torch.eye(*x.shape, dtype=dtype_of(node["dtype"]) if "dtype" in node else x.dtype),
    "Flatten": lambda node, x: x.reshape(x.shape[: node.get("axis", 1)].numel(), -1),
    "Gather": lambda node, x, index: x[(slice(None),) * (node.get("axis", 0) % x.ndim) + (index.long(),)],
    "GatherElements": lambda node, x, index: x.gather(node.get("axis", 0), index.long() % x.shape[node.get("axis", 0)]),
    "GatherND": _gather_nd,
    "Mod": lambda node, a, b: a.fmod(b) if node.get("fmod") else a % b,
    "ReduceL1": _reduction(lambda x, *along: x.abs().sum(*along)),
    "ReduceL2": _reduction(lambda x, *along: x.norm(2, *along)),
    "ReduceLogSumExp": _reduction(torch.logsumexp),
    "ReduceMax": _reduction(lambda x, *along: x.max(*along).values),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(lambda x, *along: x.min(*along).values),
    "ReduceProd": _reduction(torch.prod),
    "ReduceSum": _reduction(torch.sum),
    "ReduceSumSquare": lambda node, x, *axes: _reduction(torch.sum)(node, x.square(), *axes),
    "Reshape": _reshape,
    "ScatterElements": _scatter,
    "ScatterND": lambda node, x, index, new: x.index_put(index.unbind(-1), new, node.get("reduction") == "add"),
    "Shape": lambda node, x: torch.tensor(x.shape[node.get("start", 0) : node.get("end")], dtype=torch.long),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "TopK": lambda node, x, k=None: x.topk(int(node.get("k", k)), node.get("axis", -1), bool(node.get("largest", 1))),
    "Transpose": lambda node, x: x.permute(node.get("perm") or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
}
