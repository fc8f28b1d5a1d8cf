"""What an attacker may do: attacks, and their budgets at each level."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pointnudge.attacks.base import Attack
from pointnudge.budget import LIMITS, Budget
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.settings import Settings, as_list

# SPECs or attacks. In a SPEC, `{radius}` stands for the radius of each level's budget.
Attacks = Annotated[list[Any], BeforeValidator(as_list)]

_LENGTHS = tuple(name for name in LIMITS if name not in ("points", "angle"))
ATTACK_LISTS = ("attacks", "defended_attacks", "fallback", "label_attacks")
_RESERVED = ("clean", "noise", "corruptions")


class Threat(Settings):
    """Attacks that run in order at each level's budget. Each gets only the clouds that are still standing.

    Example:
        >>> Threat("wide", attacks=["gradient:steps=10"], budgets={"small": Budget(l2=1.0)}).levels
        ('small',)
    """

    name: str = Field(min_length=1)
    attacks: Attacks = Field(min_length=1)
    budgets: dict[str, Budget] = Field(min_length=1, description="by level")
    heading: str = Field("", alias="title", description="what happens to a cloud, in plain words")
    relative: bool = Field(False, description="lengths are shares of the clouds' median radius, not the data's units")
    cloud_points: int | None = Field(None, gt=0, description="point counts are for clouds of this size, and scale")
    transfer: bool = Field(False, description="attack another model, and judge its clouds on the audited one")
    kind: str = Field("", description="shared by threats with the same budgets, which are then set side by side")
    defended_attacks: Attacks = Field([], description="longer ones, which also run if the model is behind a defence")
    fallback: Attacks = Field([], description="query attacks that also run if the model's gradient fails its test")
    label_attacks: Attacks = Field([], description="for a model whose scores say no more than its class")

    def __init__(self, /, name: str = "", **values: Any) -> None:
        super().__init__(name=name, **values)

    @field_validator("budgets")
    @classmethod
    def _in_order(cls, budgets: dict[str, Budget]) -> dict[str, Budget]:
        for level in budgets.keys() - set(LEVELS):
            raise unknown("level", level, LEVELS)
        return {level: budgets[level] for level in LEVELS if level in budgets}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name in _RESERVED:
            raise PointnudgeError(f"the name {self.name!r} is taken by the audit: give the threat another")
        for budget in self.budgets.values():
            if budget.points == 0 or not all(isinstance(each, int | float) for each in budget.limits().values()):
                raise PointnudgeError(f"threat {self.name}: each limit must be one number, and points at least 1")
            methods = parsed([spec for key in ATTACK_LISTS for spec in getattr(self, key)], budget)
            if len({method.changes for method in methods}) > 1:
                raise PointnudgeError(f"threat {self.name}: its attacks must all move, all add or all remove points")
        return self

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.budgets)

    @property
    def methods(self) -> list[Attack]:
        """Its attacks at the first level."""
        return parsed(self.attacks, self.budgets[self.levels[0]])

    @property
    def needs_gradients(self) -> bool:
        """Whether it uses the audited model's own gradient."""
        return not self.transfer and any(method.access == "white-box" for method in self.methods)

    def budget(self, level: str, radius: float, points: int) -> Budget:
        """A level's budget for clouds of that median `radius`, the smallest of which has `points` points."""
        limits = self.budgets[level].limits()
        if self.cloud_points is not None and "points" in limits:
            limits["points"] = max(round(limits["points"] * points / self.cloud_points), 1)
        if self.relative:
            limits |= {name: float(f"{limits[name] * radius:.2g}") for name in _LENGTHS if name in limits}
            if "points" in limits and self.methods[0].changes == "moves":
                limits["points"] = min(limits["points"], points)
        return Budget(**limits)

    def suits(self, attack: Attack) -> bool:
        """Whether `attack` is made for budgets like this threat's, and needs no more than its attacker has."""
        mine, theirs = self.budgets[self.levels[0]], attack.default_budget
        declared = theirs is not Attack.default_budget
        return (
            attack.changes == self.methods[0].changes
            and (mine.angle is None) == (theirs.angle is None)
            and (not declared or (mine.points is None) == (theirs.points is None))
            and (attack.access != "white-box" or self.needs_gradients or self.transfer)
        )

    def with_attacks(self, attacks: Sequence[Attack]) -> Threat:
        """This threat, with those of `attacks` that suit it after its own."""
        return self.model_copy(update={"attacks": [*self.attacks, *filter(self.suits, attacks)]})


def parsed(attacks: Sequence[Any], budget: Budget) -> list[Attack]:
    specs = (each.replace("{radius}", str(budget.radius)) if isinstance(each, str) else each for each in attacks)
    return [Attack.parse(spec) for spec in specs]
