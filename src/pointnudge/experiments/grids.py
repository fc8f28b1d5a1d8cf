"""From a plan to studies: expanding its grids, and checking every setting before any work."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from pointnudge.core import Attack, Victim
from pointnudge.core.budget import Limits
from pointnudge.core.clouds import Clouds, real
from pointnudge.core.defense import chain
from pointnudge.data import open_data
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.columns import setting_columns
from pointnudge.experiments.plan import SWEPT, Grid, Model, Plan
from pointnudge.experiments.study import Craft, Row, Study, Verdicts
from pointnudge.loading import load_model
from pointnudge.networks import shipped_names
from pointnudge.networks.checkpoints import weights_path


def _sweep(grid: Grid) -> Iterator[dict[str, dict[str, Any]]]:
    """Each combination of the swept values, as settings for the attack, the budget and the defence."""
    for combination in product(*grid.sweep.values()):
        settings: dict[str, dict[str, Any]] = {part: {} for part in SWEPT}
        for key, value in zip(grid.sweep, combination, strict=True):
            part, _, name = key.partition(".")
            settings[part][name] = value
        yield settings


@dataclass(frozen=True)
class Expansion:
    """A plan, the folder that its relative paths start from, and how much of each attack's schedule to run."""

    plan: Plan
    folder: Path
    schedule: float = 1.0
    device: str | torch.device | None = None

    def _located(self, spec: str) -> str:
        file, mark, rest = spec.partition(".py:")
        return f"{self.folder / Path(file).expanduser()}{mark}{rest}" if mark and "=" not in file else spec

    def _file(self, name: str) -> str:
        shipped = set(name.split("+")) <= set(shipped_names())
        bare = not Path(name).suffix and not (self.folder / name).exists()
        return name if shipped or bare else str(self.folder / Path(name).expanduser())

    def _weights_located(self, method: Any) -> Any:
        if not (weights := getattr(method, "weights", None)):
            return method
        weights_path(self._file(weights))
        return method.changed(weights=self._file(weights))

    def _model(self, name: str, classes: str | list[str] | None) -> Victim:
        entry = self.plan.models.get(name, name)
        entry = Model(path=entry) if isinstance(entry, str) else entry
        weights = None if entry.weights is None else self._file(entry.weights)
        model = load_model(
            self._file(entry.path),
            weights=weights,
            device=self.device,
            random_start=entry.random_start,
            **entry.settings,
        )
        return (model.restricted(classes) if classes and model.classes else model).judged_over(self.plan.passes)

    def _craft(self, source: str, spec: str, limits: Limits | None, targeted: bool, swept: dict[str, Any]) -> Craft:
        method = self._weights_located(Attack.parse(self._located(spec)).changed(**swept["attack"]))
        given = method.default_budget.limits() if limits is None else limits.model_dump()
        budget = Limits(**given | swept["budget"]).budget()
        return Craft(source, method.resolved(budget, targeted).shortened(self.schedule), budget, targeted)

    def _rows(self, grid: Grid) -> Iterator[Row]:
        budgets: list[Limits | None] = [*grid.budgets] or [None]
        names = setting_columns(self.plan)
        for source, spec, limits, goal, swept, defense, knowledge in product(
            grid.sources, grid.attacks, budgets, grid.goals, _sweep(grid), grid.defenses, grid.knowledge
        ):
            defenses = chain(map(self._located, defense.split("+")))
            if defenses:
                defenses = tuple(map(self._weights_located, (*defenses[:-1], defenses[-1].changed(**swept["defense"]))))
            knows = knowledge == "through" and bool(defenses) and spec != "none"
            craft = Craft(source)
            if spec != "none":
                craft = self._craft(source, spec, limits, goal == "targeted", swept)
                craft = replace(craft, through=defenses if knows else ())
                if grid.match is not None:
                    match = self._craft(source, grid.match, limits, craft.targeted, swept | {"attack": {}})
                    craft = replace(craft, match=match)
            matched = f", l2 of {grid.match}" if craft.match else ""
            settings = {} if craft.is_clean else {"budget": craft.budget.limits(), "attack": swept["attack"]}
            settings |= {"defense": swept["defense"]} if defenses else {}
            columns = {
                "grid": grid.name,
                "source": source,
                "attack": spec,
                "budget": "none" if craft.is_clean else f"{craft.budget}{matched}",
                "goal": goal if craft.targeted else "untargeted",
                "defense": defense,
                "knowledge": "through" if knows else "blind",
                **{names[f"{part}.{key}"]: value for part, each in settings.items() for key, value in each.items()},
            }
            for target in grid.targets or [source]:
                yield Row(Verdicts(craft, target, defenses), columns | {"target": target}, grid.examples)

    def studies(self) -> list[Study]:
        if not 0 < self.schedule <= 1:
            raise PointnudgeError(f"schedule must be above 0 and at most 1, not {self.schedule}")
        by_classes: dict[str | None, dict[str, Row]] = defaultdict(dict)
        for grid in self.plan.grid:
            by_classes[grid.classes].update({repr(row.columns): row for row in self._rows(grid)})
        studies = []
        for subset, rows in by_classes.items():
            settings: dict[str, Any] = self.plan.data.model_dump() | ({"classes": subset} if subset else {})
            path = settings.pop("path")
            data = open_data(path and self.folder / Path(path).expanduser(), seed=self.plan.seed, **settings)
            names = dict.fromkeys(name for row in rows.values() for name in (row.columns["source"], row.verdicts.model))
            models = {name: self._model(name, settings["classes"]) for name in names}
            name = subset or (Path(path).name if path else "generated shapes")
            studies.append(Study(name, data, models, list(rows.values()), self.plan.seed))
            _check(studies[-1])
        return studies


def _check(study: Study) -> None:
    sample = study.read(0)
    smallest = int(real(Clouds(sample.points, sample.lengths)).sum(1).min())
    for step in study.steps:
        if isinstance(step, Craft):
            step.attack.check(step.budget if step.match is None else replace(step.budget, l2=0.0), smallest)
            if sample.labels is not None and sample.labels.ndim == 2:
                step.attack.check_segmenter()
