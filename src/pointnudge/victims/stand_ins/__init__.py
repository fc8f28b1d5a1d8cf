"""Our ops under the names of CUDA extensions that are not installed."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# Each importable name, and the module here that has its contents. None is a package with nothing of its own.
_MODULES = {
    "pointnet2_ops": None,
    "pointnet2_ops._ext": "pointnet2_kernels",
    "pointnet2_ops.pointnet2_utils": "pointnet2_utils",
    "pointnet2_ops.pointnet2_modules": "pointnet2_modules",
    "knn_cuda": "knn_cuda",
    "pytorch3d": None,
    "pytorch3d.ops": "pytorch3d_ops",
    "pytorch3d.ops.knn": "pytorch3d_ops",
    "pytorch3d.ops.utils": "pytorch3d_ops",
}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """The last finder to be asked, so that it answers only for what is missing."""

    def __init__(self, used: set[str]) -> None:
        self.used = used
        self.served: set[str] = set()

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name in _MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        self.served.add(name)
        self.used.add(name.partition(".")[0])
        if (source := _MODULES[name]) is not None:
            ours = vars(importlib.import_module(f"{__name__}.{source}"))
            vars(module).update({key: ours[key] for key in ours["__all__"]})
            return
        for inner in _MODULES:
            if inner.rpartition(".")[0] == name:
                importlib.import_module(inner)


@contextmanager
def standing_in(used: set[str]) -> Iterator[None]:
    """Inside the block the missing libraries can be imported. The name of each that is goes into `used`."""
    finder = _Finder(used)
    sys.meta_path.append(finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.served:
            sys.modules.pop(name, None)
