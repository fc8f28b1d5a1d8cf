"""Hashes of the models, attacks and defences that a stored result depends on."""

import inspect
import sys
import uuid
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pointnudge.hashing import fingerprint
from pointnudge.networks.checkpoints.reading import weights_path
from pointnudge.specs import Method


def code_of(cls: type) -> str:
    """A hash of the file that defines a user's class. Ours and torch's go by the package versions.

    Code without a file, as in a notebook, gets a new hash each time, so its results are never reused.
    """
    if cls.__module__.partition(".")[0] in ("pointnudge", "torch"):
        return cls.__qualname__
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return fingerprint(cls.__qualname__, Path(file).read_bytes()) if file else uuid.uuid4().hex


def model_fingerprint(model: Any) -> str:
    """A hash of a module's weights, code and attributes. What a plain function closes over cannot be known."""
    if not isinstance(model, nn.Module):
        return uuid.uuid4().hex
    parts: list[Any] = [*model.parameters(), *model.buffers()]
    parts += sorted(code_of(cls) for cls in {type(module) for module in model.modules()})
    for module in model.modules():
        parts.append(getattr(module, "code", None) if isinstance(module, torch.jit.ScriptModule) else None)
        for name, value in sorted(vars(module).items()):
            if name == "training" or name.startswith("_"):
                continue
            if inspect.isfunction(value):
                parts += [name, value.__code__.co_code, repr(value.__closure__)]
            elif isinstance(value, Tensor | int | float | str | tuple | list | dict):
                parts += [name, value if isinstance(value, Tensor) else repr(value)]
    return fingerprint(*parts)


def method_fingerprint(method: Method) -> str:
    """A hash of an attack's or a defence's code, settings and weights."""
    weights: str | Path | None = getattr(method, "weights", None)
    content = None if weights is None else weights_path(weights).read_bytes()
    return fingerprint(code_of(type(method)), method.model_dump_json(), content)
