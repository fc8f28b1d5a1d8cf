"""An ONNX graph run with torch's operations, so that it has a gradient."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnx import inliner
from torch import Tensor

from pointnudge.victims.onnx.layers import LAYERS
from pointnudge.victims.onnx.operators import OPERATORS, Attributes

_KNOWN = OPERATORS | LAYERS


def _plain(value: Any, opset: int) -> Any:
    if isinstance(value, onnx.TensorProto):
        return torch.tensor(onnx.numpy_helper.to_array(value))
    if isinstance(value, onnx.GraphProto):
        return _Graph(value, opset)
    return value.decode() if isinstance(value, bytes) else value


class _Graph:
    def __init__(self, graph: onnx.GraphProto, opset: int) -> None:
        if missing := sorted({node.op_type for node in graph.node} - _KNOWN.keys() - {"If"}):
            raise NotImplementedError(f"torch has no version here of its operator {missing[0]}")
        self._constants = {each.name: _plain(each, opset) for each in graph.initializer}
        self._outputs = [each.name for each in graph.output]
        self._nodes = []
        for node in graph.node:
            found = {each.name: _plain(onnx.helper.get_attribute_value(each), opset) for each in node.attribute}
            attributes: Attributes = found | {"opset": opset, "outputs": len(node.output)}
            self._nodes.append((node.op_type, attributes, list(node.input), list(node.output)))

    def __call__(self, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values: ChainMap[str, Any] = ChainMap({"": None}, self._constants, dict(given))  # "" is an input left out
        for operator, attributes, inputs, outputs in self._nodes:
            arguments = [values[name] for name in inputs]
            if operator == "If":
                results = list(attributes["then_branch" if arguments[0] else "else_branch"](values).values())
            else:
                results = _KNOWN[operator](attributes, *arguments)
            named = zip(outputs, [results] if isinstance(results, Tensor) else results, strict=False)
            values.update((name, result) for name, result in named if name)
        return {name: values[name] for name in self._outputs}


class TorchGraph(_Graph):
    """Named inputs to named outputs. It raises `NotImplementedError` for an operator that it does not know."""

    def __init__(self, model: onnx.ModelProto) -> None:
        model = inliner.inline_local_functions(model) if model.functions else model
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        super().__init__(model.graph, opset)
