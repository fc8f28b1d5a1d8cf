"""Measure how easily point-cloud networks are fooled, and what defends them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from pointnudge.data import Dataset as Dataset
    from pointnudge.data import load_data as load_data
    from pointnudge.errors import PointnudgeError as PointnudgeError

# Public names load on first use, so that `pointnudge --help` never imports torch.
_HOMES = {
    "Dataset": "data",
    "load_data": "data",
    "PointnudgeError": "errors",
}
_PACKAGES = ("attacks", "defenses")
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"pointnudge.{name}")
    if name in _HOMES:
        return getattr(import_module(f"pointnudge.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'pointnudge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
