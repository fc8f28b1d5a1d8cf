"""How each network is trained. The shipped recipes are in `recipes.toml`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from pointnudge.attacks.base import Attack
from pointnudge.budget import Budget
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.settings import Settings
from pointnudge.training.adversaries import QUICK


class Recipe(Settings):
    architecture: str = Field("", description="none for a model that is given")
    network: dict[str, Any] = Field(default={}, description="the architecture's settings")
    task: Literal["classification", "segmentation", "voting", "autoencoding", "upsampling", "occupancy"] = (
        "classification"
    )
    epochs: int = Field(gt=0)
    coarse: float = Field(0.0, ge=0, le=1, description="share of the epochs, the first, on fewer points")
    ramp: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.5,), min_length=1, description="shares of the points that the coarse epochs use, in equal turns"
    )
    epoch_clouds: int | None = Field(None, gt=1, description="clouds per epoch; by default each once")
    fine: float = Field(1.0, gt=0, le=1, description="share of the clouds that each full-size epoch draws")
    turns: bool = Field(True, description="give the clouds random quarter turns about the up axis, and mirror them")
    thin: bool = Field(True, description="thin a quarter of the full-size batches, so that they are evenly spaced")
    even: float | None = Field(None, ge=0, le=1, description="share of a classifier's clouds that are evenly respaced")
    sample: int = Field(2048, gt=1, description="random rows from which BatchNorm's statistics are taken")
    coarse_stretch: float = Field(1.25, ge=1, description="a classifier's most scaling per axis, in the coarse epochs")
    stretch: float = Field(1.25, ge=1, description="a classifier's most scaling per axis, after the coarse epochs")
    batch: int = Field(64, gt=1)
    rate: float = Field(4e-3, gt=0, description="peak learning rate")
    relative: bool = Field(False, description="scale each matrix's rate by the size of the weights that it starts with")
    smoothing: float = Field(0.2, ge=0, lt=1, description="of the labels")
    decay: float = Field(0.05, ge=0, description="decoupled weight decay")
    validation: float = Field(0.04, gt=0, lt=1, description="share of the data held out to choose the epoch")
    tolerance: float = Field(0.0, ge=0, description="a later epoch is kept if its score is within this of the best")
    orthogonal: int = Field(600_000, description="the largest matrix that Muon updates; its cost grows fast")
    against: dict[str, Budget | None] = Field(
        default={}, description="adversaries with their budgets: quick ones by name, or attack SPECs; one per batch"
    )
    steps: int = Field(2, gt=0, description="the quick adversaries' gradient steps")
    clean_weight: float = Field(0.4, ge=0, lt=1, description="the clean clouds' share of an adversarial loss")
    noise: float = Field(0.0, ge=0, description="for restoring networks, the most noise on their input")
    shell: float = Field(0.0, ge=0, description="for occupancy from bare clouds, the surface's half thickness")
    seed: int = 0

    @field_validator("against")
    @classmethod
    def _can_run(cls, against: dict[str, Budget | None]) -> dict[str, Budget | None]:
        for name, budget in against.items():
            if name not in QUICK:
                Attack.parse(name)
            elif (needed := QUICK[name][1]) != (budget or Budget()).limits().keys():
                raise PointnudgeError(
                    f"the adversary {name} takes a budget of {' and '.join(sorted(needed)) or 'nothing'}"
                )
        return against

    def revised(self, adversary: str | None = None, budget: Any = None, **changes: Any) -> Recipe:
        """This recipe with `changes`, of which None is none. An `adversary` and its `budget` replace `against`."""
        given = {key: value for key, value in changes.items() if value is not None}
        if budget is not None and adversary is None and len(self.against) != 1:
            raise PointnudgeError("a budget needs an adversary")
        if adversary is not None or budget is not None:
            given["against"] = {str(adversary or next(iter(self.against))): budget}
        return self.changed(**given | {"network": self.network | given.get("network", {})})


# For a model of which nothing is known: it may need every point, and left and right may be different classes.
OWN_MODEL = Recipe(epochs=32, batch=32, rate=2e-3, turns=False, thin=False, stretch=1.1, smoothing=0.1, tolerance=0.02)


def recipes() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))


def recipe_for(name: str, **changes: Any) -> Recipe:
    """The shipped recipe `name` with `changes`."""
    if name not in recipes():
        raise unknown("network", name, recipes())
    return Recipe(**recipes()[name]).revised(**changes)
