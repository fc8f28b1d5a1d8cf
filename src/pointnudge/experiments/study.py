"""The work of an experiment: adversarial clouds to make, and rows that judge them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pointnudge import __version__
from pointnudge.attacks import Noise
from pointnudge.core import Attack, Budget, Defense, Victim
from pointnudge.core.fingerprints import fingerprint
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.inputs import labelled_for, read

SHARD = 16  # clouds


@dataclass(frozen=True)
class Craft:
    """One set of adversarial clouds, by default the clean ones. They are made once for every row."""

    model: str
    attack: Attack = field(default_factory=Noise)
    budget: Budget = field(default_factory=lambda: Budget(points=0, radius=0.0))
    targeted: bool = False
    through: tuple[Defense, ...] = ()
    after: tuple["Craft", ...] = ()  # clouds that these fooled are kept as they left them
    match: "Craft | None" = None  # its L2 size on each cloud is added to the budget

    @property
    def is_clean(self) -> bool:
        return self.budget.points == 0

    @property
    def needs(self) -> tuple["Craft", ...]:
        return self.after if self.match is None else (*self.after, self.match)


@dataclass(frozen=True)
class Verdicts:
    """A model's verdicts, behind some defences, on a craft's clouds and on noise of their size."""

    craft: Craft
    model: str
    defenses: tuple[Defense, ...] = ()


Step = Craft | Verdicts


@dataclass(frozen=True)
class Row:
    verdicts: Verdicts
    columns: dict[str, Any]  # how the row is described in results
    examples: int = 0  # how many of its clouds to keep for the report


@dataclass(frozen=True)
class Study:
    """Rows on one data set, with the models that they name."""

    name: str
    data: Source | Dataset
    models: dict[str, Victim]
    rows: list[Row]
    seed: int = 0
    _keys: dict[Step, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = {name: model.classes for name, model in self.models.items() if model.classes}
        if len(set(named.values())) > 1:
            raise PointnudgeError(f"the models {', '.join(named)} differ in their classes")

    @property
    def classes(self) -> tuple[str, ...] | None:
        return next((model.classes for model in self.models.values() if model.classes), self.data.classes)

    @property
    def clean(self) -> Craft:
        return Craft(next(iter(self.models)))

    def victim(self, step: Step) -> Victim:
        return self.models[step.model].behind(*(step.through if isinstance(step, Craft) else step.defenses))

    def baselines(self, row: Row) -> tuple[Verdicts, Verdicts]:
        """The row's model on the clean clouds: undefended, and behind the row's defences."""
        model = row.verdicts.model
        return Verdicts(self.clean, model), Verdicts(self.clean, model, row.verdicts.defenses)

    @cached_property
    def steps(self) -> list[Step]:
        """Every step once, each after those that it needs."""
        found: dict[str, Step] = {}

        def add(step: Step) -> None:
            for earlier in needs(step):
                add(earlier)
            found.setdefault(self.key(step), step)

        for row in self.rows:
            for verdicts in (*self.baselines(row), row.verdicts):
                add(verdicts)
        return list(found.values())

    @cached_property
    def model_hashes(self) -> dict[str, str]:
        return {name: model.fingerprint() for name, model in self.models.items()}

    def key(self, step: Step) -> str:
        """A hash of all that a step's outcome depends on, but for the clouds."""
        if step not in self._keys:
            own: list[Any] = (
                [[each.fingerprint() for each in step.defenses]]
                if isinstance(step, Verdicts)
                else [
                    [each.fingerprint() for each in (step.attack, *step.through)],
                    step.budget.limits(),
                    step.targeted,
                    len(step.after),
                ]
            )
            earlier = [self.key(each) for each in needs(step)]
            self._keys[step] = fingerprint(__version__, self.seed, self.model_hashes[step.model], earlier, *own)
        return self._keys[step]

    def read(self, first: int, count: int = SHARD) -> Dataset:
        """Some clouds, labelled as the models number the classes; if unlabelled, as the first model predicts."""
        clouds = read(self.data, slice(first, first + count)).relabelled(self.classes)
        return labelled_for(self.models[self.clean.model], clouds, self.seed)


def needs(step: Step) -> tuple[Craft, ...]:
    return step.needs if isinstance(step, Craft) else (step.craft,)


def shard_key(shard: Dataset) -> str:
    return fingerprint(shard.points, shard.lengths, shard.labels, shard.targets, shard.up, shard.names, shard.classes)
