"""Names that Python, NumPy and torch have dropped, and that research code still uses."""

import collections
import collections.abc
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import numpy as np
import torch


def _uncompiled(code: object, *arguments: object, **options: object) -> object:
    """TorchScript only compiled code, which gives the same results as it stands."""
    return code


_DROPPED: dict[ModuleType, dict[str, object]] = {
    collections: {name: getattr(collections.abc, name) for name in collections.abc.__all__},
    np: {"float": float, "int": int, "bool": bool},
    torch.jit: dict.fromkeys(("script", "script_method", "trace"), _uncompiled),
}
_SIX = {"container_abcs": collections.abc, "string_classes": (str, bytes), "int_classes": int, "inf": math.inf}


def is_for_an_old_name(error: Exception) -> bool:
    missing = [
        f"module '{module.__name__}' has no attribute '{name}'" for module in _DROPPED for name in _DROPPED[module]
    ]
    return isinstance(error, AttributeError) and str(error).startswith(tuple(missing))


@contextmanager
def old_names() -> Iterator[None]:
    """Inside the block, they mean what they used to."""
    with ExitStack() as stack:
        for module, names in _DROPPED.items():
            for name in names.keys() - vars(module).keys():
                stack.callback(delattr, module, name)
                setattr(module, name, names[name])
        if "torch._six" not in sys.modules:
            stack.callback(sys.modules.pop, "torch._six", None)
            sys.modules["torch._six"] = six = ModuleType("torch._six")
            vars(six).update(_SIX)
        yield
