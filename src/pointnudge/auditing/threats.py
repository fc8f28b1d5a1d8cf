"""What an attacker may do: attacks, and their budgets at each level."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from pointnudge.attacks.base import Attack
from pointnudge.budget import Budget
from pointnudge.errors import unknown
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.settings import Settings, as_list


class Threat(Settings):
    """Attacks that run in order at each level's budget. Each gets only the clouds that are still standing.

    Example:
        >>> Threat("wide", attacks=["gradient:steps=10"], budgets={"small": Budget(l2=1.0)}).levels
        ('small',)
    """

    name: str = Field(min_length=1)
    attacks: Annotated[list[Any], BeforeValidator(as_list)] = Field(min_length=1, description="SPECs or attacks")
    budgets: dict[str, Budget] = Field(min_length=1, description="by level")
    heading: str = Field("", alias="title", description="what happens to a cloud, in plain words")
    relative: bool = Field(False, description="lengths are shares of the clouds' median radius, not the data's units")
    transfer: bool = Field(False, description="attack another model, and judge its clouds on the audited one")
    kind: str = Field("", description="shared by threats with the same budgets, which are then set side by side")

    def __init__(self, /, name: str = "", **values: Any) -> None:
        super().__init__(name=name, **values)

    @field_validator("budgets")
    @classmethod
    def _in_order(cls, budgets: dict[str, Budget]) -> dict[str, Budget]:
        for level in budgets.keys() - set(LEVELS):
            raise unknown("level", level, LEVELS)
        return {level: budgets[level] for level in LEVELS if level in budgets}

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.budgets)

    def budget(self, level: str, radius: float, points: int) -> Budget:
        """A level's budget for clouds of that median `radius`, the smallest of which has `points` points."""
        limits = self.budgets[level].limits()
        if self.relative:
            limits |= {
                name: float(f"{limits[name] * radius:.2g}") for name in ("radius", "box", "l2") if name in limits
            }
        return Budget(**limits | ({"points": min(limits["points"], points)} if "points" in limits else {}))

    def methods(self, budget: Budget) -> list[Attack]:
        """The attacks for one budget. In a SPEC, `{radius}` stands for its radius."""
        specs = (
            each.replace("{radius}", str(budget.radius)) if isinstance(each, str) else each for each in self.attacks
        )
        return [Attack.parse(spec) for spec in specs]


def read_suite(path: Path) -> dict[str, Threat]:
    """The threats in a TOML file, which has a table `[threats.NAME]` for each."""
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))["threats"]
    return {name: Threat(name, **table) for name, table in tables.items()}


STANDARD = read_suite(Path(__file__).with_name("suite.toml"))
