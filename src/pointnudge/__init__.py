"""Measure how easily point-cloud networks are fooled, and what defends them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from pointnudge.api import audit as audit
    from pointnudge.api import reproduce as reproduce
    from pointnudge.api import run as run
    from pointnudge.attacks import attack as attack
    from pointnudge.core import Attack as Attack
    from pointnudge.core import Budget as Budget
    from pointnudge.core import Clouds as Clouds
    from pointnudge.core import Defense as Defense
    from pointnudge.core import Problem as Problem
    from pointnudge.core import Result as Result
    from pointnudge.core import Victim as Victim
    from pointnudge.core.ensemble import ensemble as ensemble
    from pointnudge.data import Dataset as Dataset
    from pointnudge.data import load_data as load_data
    from pointnudge.data import open_data as open_data
    from pointnudge.errors import PointnudgeError as PointnudgeError
    from pointnudge.experiments.certification import certify as certify
    from pointnudge.experiments.comparison import compare as compare
    from pointnudge.experiments.results import Results as Results
    from pointnudge.loading import load_model as load_model
    from pointnudge.training import train as train

# Public names load on first use, so that `pointnudge --help` never imports torch.
_HOMES = {
    **dict.fromkeys(("audit", "reproduce", "run"), "api"),
    **dict.fromkeys(("Attack", "Budget", "Clouds", "Defense", "Problem", "Result", "Victim"), "core"),
    **dict.fromkeys(("Dataset", "load_data", "open_data"), "data"),
    "attack": "attacks",
    "certify": "experiments.certification",
    "compare": "experiments.comparison",
    "ensemble": "core.ensemble",
    "load_model": "loading",
    "Results": "experiments.results",
    "train": "training",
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
