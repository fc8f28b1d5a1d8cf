"""ONNX files as models: verdicts from onnxruntime, and gradients from the same graph run in torch."""

from importlib.util import find_spec

from pointnudge.errors import PointnudgeError

if not (find_spec("onnx") and find_spec("onnxruntime")):
    raise PointnudgeError("an ONNX file needs onnx and onnxruntime: install pointnudge with its `onnx` extra")

from pointnudge.victims.onnx.model import OnnxModel

__all__ = ["OnnxModel"]
