"""An ONNX file as a function of tensors, whatever batch size and point count it fixes."""

import inspect
import keyword
import re
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor

from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError
from pointnudge.plugins import summary
from pointnudge.victims.behaviour import differ
from pointnudge.victims.onnx.graph import TorchGraph
from pointnudge.victims.onnx.operators import dtype_of

_MOST_CHANNELS = 16
_AGREEMENT = 5e-3  # of the scores' range. Rounding can swap two equally near neighbours, so it is not tighter


def _repeated_to(values: Tensor, axis: int, size: int) -> Tensor:
    return values.index_select(axis, torch.arange(size) % values.shape[axis])


def _parameter(name: str) -> inspect.Parameter:
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return inspect.Parameter(plain + "_" * keyword.iskeyword(plain), inspect.Parameter.POSITIONAL_ONLY)


class OnnxModel:
    """Its outputs have onnxruntime's values, and the gradient of `TorchGraph` if the two agree on the first clouds."""

    def __init__(self, source: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        try:
            self._proto = onnx.load(source) if isinstance(source, Path) else onnx.load_from_string(source)
            content = self._proto.SerializeToString()
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise PointnudgeError(
                f"{source!s:.200}: not an ONNX file that onnxruntime can run ({summary(error)})"
            ) from error
        inputs = self._session.get_inputs()
        self._shapes = {each.name: [size if isinstance(size, int) else None for size in each.shape] for each in inputs}
        self._dtypes = {each.name: dtype_of(each.type.tensor_type.elem_type) for each in self._proto.graph.input}
        self._outputs = [each.name for each in self._session.get_outputs() if each.type.startswith("tensor")]
        self.__signature__ = inspect.Signature([_parameter(name) for name in self._shapes])
        self._graph: TorchGraph | None = None
        self._gradient_note: str | None = None
        self._fixed_batch: int | None = None
        self._fixed_channels: int | None = None
        self.fixed_points: int | None = None
        self._channels_first: bool | None = None
        if len(shape := next(iter(self._shapes.values()), [])) == 3:
            self._read_axes(*shape)

    def _read_axes(self, batch: int | None, second: int | None, third: int | None) -> None:
        self._fixed_batch = batch
        narrow = [size for size in (second, third) if size and size <= _MOST_CHANNELS]
        if narrow and second != third:
            self._fixed_channels = min(narrow)
            self._channels_first = second == self._fixed_channels
            self.fixed_points = third if self._channels_first else second

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self._proto.SerializeToString(),)

    def declared(self) -> dict[str, Any]:
        """The settings of `Victim` that the file states."""
        if len(self._shapes) > 1 and len(list(self._shapes.values())[1]) == 3:  # xyz and features are apart
            return {}
        return {"channels_first": self._channels_first, "channels": self._fixed_channels}

    @property
    def pointnudge_notes(self) -> list[str]:
        fixed = f"The file takes {self.fixed_points} points; a smaller cloud is filled up with copies of its points."
        return [note for note in (self._gradient_note, self.fixed_points and fixed) if note]

    def __call__(self, *arguments: Tensor) -> Any:
        inputs = {
            name: value.to("cpu", self._dtypes[name]) for name, value in zip(self._shapes, arguments, strict=True)
        }
        clouds, count = len(arguments[0]), arguments[0].shape[-1 if self._channels_first else 1]
        if self.fixed_points and count > self.fixed_points:
            raise PointnudgeError(
                f"the ONNX file takes {self.fixed_points} points, and these clouds have {count}: "
                f"set --cloud-points {self.fixed_points}, or export it with a dynamic axis"
            )
        if self.fixed_points and count < self.fixed_points:
            for name, shape in self._shapes.items():
                if self.fixed_points in shape[1:]:
                    inputs[name] = _repeated_to(inputs[name], shape.index(self.fixed_points, 1), self.fixed_points)
        parts = [self._run(inputs)] if self._fixed_batch is None else self._in_fixed_batches(inputs, self._fixed_batch)
        outputs = {name: torch.cat([part[name] for part in parts]) for name in self._outputs if parts[0][name].ndim}
        for name, value in outputs.items():
            is_per_point = value.ndim == 3 or not value.is_floating_point()
            if self.fixed_points in value.shape[1:] and is_per_point and len(value) == clouds:
                outputs[name] = value.narrow(value.shape.index(self.fixed_points, 1), 0, count)
        return outputs if len(outputs) != 1 else next(iter(outputs.values()))

    def _in_fixed_batches(self, inputs: dict[str, Tensor], size: int) -> list[dict[str, Tensor]]:
        parts = []
        for values in zip(*(value.split(size) for value in inputs.values()), strict=True):
            outputs = self._run(
                {name: _repeated_to(value, 0, size) for name, value in zip(inputs, values, strict=True)}
            )
            outputs = {name: torch.atleast_2d(value) if size == 1 else value for name, value in outputs.items()}
            parts.append(
                {
                    name: value[: len(value) * len(values[0]) // size] if value.ndim else value
                    for name, value in outputs.items()
                }
            )
        return parts

    def _run(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        arrays = self._session.run(self._outputs, {name: value.numpy(force=True) for name, value in inputs.items()})
        outputs = {name: torch.from_numpy(array) for name, array in zip(self._outputs, arrays, strict=True)}
        if self._gradient_note is None:
            self._convert(inputs, outputs)
        if self._graph is None or not (torch.is_grad_enabled() and any(each.requires_grad for each in inputs.values())):
            return outputs
        converted = self._graph(inputs)
        return {
            name: value + (converted[name] - converted[name].detach()) if value.is_floating_point() else value
            for name, value in outputs.items()
        }

    def _convert(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
        try:
            graph = TorchGraph(self._proto)
            converted = graph({name: value.detach() for name, value in inputs.items()})
            floats = [name for name, value in outputs.items() if value.is_floating_point()]
            if any(differ(outputs[name], converted[name], _AGREEMENT) for name in floats):
                raise NotImplementedError("its scores in torch are not onnxruntime's")
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = error if isinstance(error, NotImplementedError) else summary(error)
            self._gradient_note = f"The ONNX file gives no gradient, as {cause}; only query attacks can run."
        else:
            self._graph = graph
            self._gradient_note = (
                "Verdicts are onnxruntime's; gradients come from the graph run in torch, which agrees with it."
            )
