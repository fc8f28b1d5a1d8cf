"""Hashes of the models, attacks and defences that a stored result depends on.

They cannot see everything (a config file, a closure, a global), so stored results are also reproduced before reuse.
"""

import inspect
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pointnudge.hashing import fingerprint
from pointnudge.networks.checkpoints.reading import weights_path
from pointnudge.specs import Method
from pointnudge.victims.sources import with_imports

_VERSIONED = ("pointnudge", "torch", "pydantic", "builtins", "abc", "typing")  # known by their versions


def is_ours(code: Any) -> bool:
    """Whether a class or function comes with pointnudge, or with what it is built on."""
    return (code.__module__ or "").partition(".")[0] in _VERSIONED


def _file_of(code: Any) -> Path | None:
    functions = [each for each in (code, *vars(code).values()) if inspect.isfunction(each) and not is_ours(each)]
    names = [getattr(sys.modules.get(code.__module__), "__file__", None), *(f.__code__.co_filename for f in functions)]
    return next((Path(name) for name in names if name and Path(name).is_file()), None)


def code_fingerprint(codes: Iterable[Any]) -> str:
    """A hash of the files that define some classes and functions, and of the user's files that those import.

    Code without a file, as in a notebook, gets a new hash each time, so its results are never reused.
    """
    codes = {each for code in codes for each in getattr(code, "__mro__", [code])}
    files = [_file_of(code) for code in codes if not is_ours(code)]
    if None in files:
        return uuid.uuid4().hex
    contents = sorted(file.read_bytes() for file in with_imports(filter(None, files)))
    return fingerprint(sorted(code.__qualname__ for code in codes), *contents)


def model_fingerprint(model: Any) -> str:
    """A hash of a module's weights, code, hooks and attributes. What a plain function closes over cannot be known."""
    if not isinstance(model, nn.Module):
        return uuid.uuid4().hex
    parts: list[Any] = [*model.parameters(), *model.buffers()]
    codes: set[Any] = set()
    for module in model.modules():
        hooks = (module._forward_pre_hooks, module._forward_hooks, module._backward_hooks)
        functions = [*vars(module).values(), *(hook for each in hooks for hook in each.values())]
        codes |= {type(module), *filter(inspect.isfunction, functions)}
        parts.append(getattr(module, "code", None) if isinstance(module, torch.jit.ScriptModule) else None)
        for name, value in sorted(vars(module).items()):
            if name == "training" or name.startswith("_"):
                continue
            if inspect.isfunction(value):
                parts += [name, value.__code__.co_code]
            elif isinstance(value, Tensor | int | float | str | tuple | list | dict):
                parts += [name, value if isinstance(value, Tensor) else repr(value)]
    return fingerprint(code_fingerprint(codes), *parts)


def method_fingerprint(method: Method) -> str:
    """A hash of an attack's or a defence's code, settings and weights."""
    weights: str | Path | None = getattr(method, "weights", None)
    content = None if weights is None else weights_path(weights).read_bytes()
    return fingerprint(code_fingerprint([type(method)]), method.model_dump_json(), content)
