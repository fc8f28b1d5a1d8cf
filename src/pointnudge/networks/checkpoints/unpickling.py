"""Reading the tensors of a checkpoint that also holds other objects, without building any of those."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

# No trainer saves these, so a file that names one is refused although nothing in it would run.
_SUSPECT_MODULES = ("os", "posix", "nt", "subprocess", "sys", "socket", "shutil", "runpy", "importlib")
_SUSPECT_BUILTINS = ("eval", "exec", "open", "compile", "__import__")


class Inert(dict):
    """Stands for any object that is not a tensor or a plain container. It keeps a dictionary's items, and no more."""

    def __init__(self, *arguments: Any, **options: Any) -> None: ...
    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *arguments: Any) -> Inert:
        return Inert()

    def __setstate__(self, state: Any) -> None: ...
    def append(self, item: Any) -> None: ...
    def extend(self, items: Any) -> None: ...
    def add(self, item: Any) -> None: ...


class _Allowed:
    """A function that a pickle may call. The wrapper keeps the pickle from setting its attributes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __setstate__(self, state: Any) -> None: ...


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> torch.Tensor:
    return torch._utils._rebuild_tensor_v2(storage, offset, size, stride, False, OrderedDict())


_ALLOWED: dict[tuple[str, str], Callable[..., Any]] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor"): _tensor,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *rest: tensor,
    ("torch._utils", "_rebuild_parameter_with_state"): lambda tensor, *rest: tensor,
}


def tensors_only(path: Path, named: list[str]) -> Any:
    """A torch file's content, with `Inert` for every object of another kind. Their types are added to `named`.

    No name in the file is ever imported or looked up: it gets one of the few functions above, or `Inert`.
    """

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) in _ALLOWED:
                return _Allowed(_ALLOWED[module, name])
            if module in _SUSPECT_MODULES or (
                module.strip("_") in ("builtin", "builtins") and name in _SUSPECT_BUILTINS
            ):
                named[:] = [f"{module}.{name}"]
                raise pickle.UnpicklingError(named[0])
            named.append(f"{module}.{name}")
            return Inert

    def load(file: Any, **options: Any) -> Any:
        return Unpickler(file, **options).load()

    reader = SimpleNamespace(__name__=__name__, Unpickler=Unpickler, load=load)
    return torch.load(path, map_location="cpu", pickle_module=reader, weights_only=False)
