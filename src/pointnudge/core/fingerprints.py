"""Hashes of everything that a stored result depends on."""

import inspect
import json
import sys
import uuid
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


def fingerprint(*parts: Any) -> str:
    """A hash of tensors, bytes and JSON values."""
    digest = sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            part = part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
        digest.update(sha256(part if isinstance(part, bytes) else json.dumps(part).encode()).digest())
    return digest.hexdigest()[:32]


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
