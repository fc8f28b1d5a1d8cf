"""The work of an experiment: adversarial clouds to make, and rows that judge them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pointnudge import __version__
from pointnudge.attacks.base import Attack
from pointnudge.attacks.noise import Noise
from pointnudge.budget import Budget
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import labelled_for, read, task_for
from pointnudge.evaluation.rows import Setup
from pointnudge.experiments.store import FORMAT_VERSION
from pointnudge.hashing import fingerprint
from pointnudge.task import Task
from pointnudge.victims.defense import Defense
from pointnudge.victims.fingerprints import method_fingerprint
from pointnudge.victims.victim import Victim

SHARD = 16  # clouds
_ON_A_CARD = 2**18  # points in a shard, where that is more: a card is not busy with fewer


@dataclass(frozen=True)
class AttackStep:
    """One set of adversarial clouds, by default the clean ones. They are made once for every row."""

    model: str
    attack: Attack = field(default_factory=Noise)
    budget: Budget = field(default_factory=lambda: Budget(points=0, radius=0.0))
    targeted: bool = False
    through: tuple[Defense, ...] = ()
    after: tuple[AttackStep, ...] = ()  # clouds that these fooled are kept as they left them
    match: AttackStep | None = None  # its L2 size on each cloud is added to the budget

    @property
    def is_clean(self) -> bool:
        return self.budget.points == 0

    @property
    def needs(self) -> tuple[AttackStep, ...]:
        return self.after if self.match is None else (*self.after, self.match)


@dataclass(frozen=True)
class JudgeStep:
    """A model's verdicts, behind some defences, on an attack's clouds and on noise of their size."""

    attacking: AttackStep
    model: str
    defenses: tuple[Defense, ...] = ()


Step = AttackStep | JudgeStep


@dataclass(frozen=True)
class RowPlan:
    judging: JudgeStep
    setup: Setup
    settings: dict[str, Any]  # the columns of the budget's limits and of the swept settings
    examples: int = 0  # how many of its clouds to keep for the report


@dataclass(frozen=True)
class Study:
    """Rows on one data set, with the models that they name."""

    name: str
    data: Source | Dataset
    models: dict[str, Victim]
    rows: list[RowPlan]
    seed: int = 0
    metrics: tuple[str, ...] = ()  # optional ones; they are measured from the stored clouds, so no key has them
    _keys: dict[Step, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = {name: model.classes for name, model in self.models.items() if model.classes}
        if len(set(named.values())) > 1:
            raise PointnudgeError(f"the models {', '.join(named)} differ in their classes")

    @property
    def classes(self) -> tuple[str, ...] | None:
        return next((model.classes for model in self.models.values() if model.classes), self.data.classes)

    @property
    def clean(self) -> AttackStep:
        return AttackStep(next(iter(self.models)))

    @cached_property
    def task(self) -> Task:
        return task_for(self.models[self.clean.model], self.data)

    def victim(self, step: Step) -> Victim:
        return self.models[step.model].behind(*(step.through if isinstance(step, AttackStep) else step.defenses))

    def baselines(self, row: RowPlan) -> tuple[JudgeStep, JudgeStep]:
        """The row's model on the clean clouds: undefended, and behind the row's defences."""
        model = row.judging.model
        return JudgeStep(self.clean, model), JudgeStep(self.clean, model, row.judging.defenses)

    @cached_property
    def steps(self) -> list[Step]:
        """Every step once, each after those that it needs."""
        found: dict[str, Step] = {}

        def add(step: Step) -> None:
            for earlier in needs(step):
                add(earlier)
            found.setdefault(self.key(step), step)

        for row in self.rows:
            for judging in (*self.baselines(row), row.judging):
                add(judging)
        return list(found.values())

    @property
    def methods(self) -> list[Attack | Defense]:
        """The attacks and defences of every step."""
        attacks = [step.attack for step in self.steps if isinstance(step, AttackStep)]
        return [*attacks, *(defense for step in self.steps for defense in self.victim(step).defenses)]

    @cached_property
    def model_hashes(self) -> dict[str, str]:
        return {name: model.fingerprint() for name, model in self.models.items()}

    def key(self, step: Step) -> str:
        """A hash of all that a step's outcome depends on, but for the clouds."""
        if step not in self._keys:
            own: list[Any] = (
                [[method_fingerprint(each) for each in step.defenses]]
                if isinstance(step, JudgeStep)
                else [
                    [method_fingerprint(each) for each in (step.attack, *step.through)],
                    step.budget.limits(),
                    step.targeted,
                    len(step.after),
                ]
            )
            earlier = [self.key(each) for each in needs(step)]
            self._keys[step] = fingerprint(
                __version__, FORMAT_VERSION, self.seed, repr(self.task), self.model_hashes[step.model], earlier, *own
            )
        return self._keys[step]

    @cached_property
    def shard_size(self) -> int:
        """How many clouds are attacked and stored together."""
        if not any(model.device.type == "cuda" for model in self.models.values()):
            return SHARD
        return max(_ON_A_CARD // max(self.read(0, 1).points.shape[1], 1024), SHARD)

    def shards(self) -> Iterator[Dataset]:
        return (self.read(first, self.shard_size) for first in range(0, len(self.data), self.shard_size))

    def read(self, first: int, count: int) -> Dataset:
        """Some clouds, labelled as the models number the classes; if unlabelled, as the first model predicts."""
        clouds = read(self.data, slice(first, first + count)).relabelled(self.classes)
        return labelled_for(self.models[self.clean.model], clouds, self.seed)


def needs(step: Step) -> tuple[AttackStep, ...]:
    return step.needs if isinstance(step, AttackStep) else (step.attacking,)


def shard_key(shard: Dataset) -> str:
    described = shard.up, shard.names, shard.classes, shard.channels, shard.frames.tobytes()
    return fingerprint(shard.points, shard.lengths, shard.labels, shard.targets, *described)
