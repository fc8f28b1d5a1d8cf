"""Importing a model's file although it asks for a library that only training or plotting needs."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from pointnudge.errors import PointnudgeError

# Losses in CUDA, debuggers, loggers, profilers and viewers.
_NOT_FOR_INFERENCE = (
    "chamfer", "chamfer_3D", "emd", "emd_cuda", "ipdb", "pudb", "IPython", "tensorboard", "tensorboardX", "wandb",
    "termcolor", "tqdm", "thop", "ptflops", "torchsummary", "torchinfo", "open3d", "pptk", "mayavi", "visdom", "cv2",
    "progressbar", "progress", "seaborn",
)  # fmt: skip


class _Absent(ModuleType):
    """A library from which any name can be imported, and none can be used."""

    def __getattr__(self, name: str) -> _Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{self.__name__}.{name}")

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise PointnudgeError(f"the model uses {self.__name__}: install {self.__name__.partition('.')[0]}")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, absent: set[str]) -> None:
        self._absent = absent

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        is_absent = name.partition(".")[0] in self._absent
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None: ...


def without_unused(load: Callable[[], Any], absent: set[str]) -> Any:
    """`load()`, tried again without each such library that it fails for want of. Their names go into `absent`."""
    sys.meta_path.append(finder := _Finder(absent))
    try:
        while True:
            try:
                return load()
            except PointnudgeError as error:
                wanted = error.__cause__.name if isinstance(error.__cause__, ModuleNotFoundError) else None
                if wanted not in _NOT_FOR_INFERENCE or wanted in absent:
                    raise
                absent.add(wanted)
    finally:
        sys.meta_path.remove(finder)
        for name in [name for name, module in sys.modules.items() if isinstance(module, _Absent)]:
            del sys.modules[name]
