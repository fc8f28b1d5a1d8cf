"""How each network is trained. The shipped recipes are in `recipes.toml`."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pointnudge.budget import Budget
from pointnudge.errors import unknown
from pointnudge.settings import Settings


class Recipe(Settings):
    architecture: str
    network: dict[str, Any] = Field(default={}, description="the architecture's settings")
    task: Literal["classification", "segmentation", "voting", "autoencoding", "upsampling", "occupancy"] = (
        "classification"
    )
    epochs: int = Field(gt=0)
    coarse: float = Field(0.0, ge=0, le=1, description="share of the epochs, the first, on half the points")
    stretch: float = Field(1.25, ge=1, description="a classifier's most scaling per axis, after the coarse epochs")
    batch: int = Field(64, gt=1)
    rate: float = Field(4e-3, gt=0, description="peak learning rate")
    decay: float = Field(0.05, ge=0, description="decoupled weight decay")
    validation: float = Field(0.04, gt=0, lt=1, description="share of the data held out to choose the epoch")
    tolerance: float = Field(0.0, ge=0, description="a later epoch is kept if its score is within this of the best")
    orthogonal: int = Field(600_000, description="the largest matrix that Muon updates; its cost grows fast")
    adversary: str | None = Field(None, description="an attack SPEC, applied to half of each batch")
    budget: Budget | None = Field(None, description="the adversary's budget")
    noise: float = Field(0.0, ge=0, description="for restoring networks, the most noise on their input")
    shell: float = Field(0.0, ge=0, description="for occupancy from bare clouds, the surface's half thickness")
    seed: int = 0


def recipes() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))


def recipe_for(name: str, **changes: Any) -> Recipe:
    """The shipped recipe `name` with `changes`; those that are None are left out."""
    if name not in recipes():
        raise unknown("network", name, recipes())
    recipe, given = recipes()[name], {key: value for key, value in changes.items() if value is not None}
    return Recipe(**recipe | given | {"network": recipe.get("network", {}) | given.get("network", {})})
