"""From a plan to studies: expanding its grids, and checking every setting before any work."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from pointnudge.attacks.base import COUNTS, Attack
from pointnudge.budget import Budget
from pointnudge.clouds import Clouds, valid_mask
from pointnudge.data import open_data
from pointnudge.data.selection import class_names
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.frames import framed_for_all
from pointnudge.evaluation.objects import examples_for
from pointnudge.evaluation.rows import Setup
from pointnudge.experiments.columns import metrics_of, setting_columns
from pointnudge.experiments.plan import SWEPT, Grid, Model, Plan
from pointnudge.experiments.study import SHARD, AttackStep, JudgeStep, RowPlan, Study
from pointnudge.networks import shipped_names
from pointnudge.networks.checkpoints.reading import weights_path
from pointnudge.plugins import model_file
from pointnudge.victims.defense import chain
from pointnudge.victims.loading import load_model
from pointnudge.victims.victim import Victim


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

    def _file(self, spec: str) -> str:
        """`spec` with the file that it begins with, if any, placed in the plan's folder."""
        if (name := model_file(spec)) is None:
            return spec
        shipped = set(name.split("+")) <= set(shipped_names())
        bare = not Path(name).suffix and not (self.folder / name).exists()
        return spec if shipped or bare else f"{self.folder / Path(name).expanduser()}{spec.removeprefix(name)}"

    def _weights_located(self, method: Any) -> Any:
        if not (weights := getattr(method, "weights", None)):
            return method
        weights_path(self._file(weights))
        return method.changed(weights=self._file(weights))

    def _model(self, name: str, classes: str | list[str] | None) -> Victim:
        entry = self.plan.models.get(name, name)
        entry = Model(path=entry) if isinstance(entry, str) else entry
        weights = None if entry.weights is None else self._file(entry.weights)
        chosen = classes if classes and len(class_names(classes)) > 1 else None  # with one class it could not be wrong
        settings: dict[str, Any] = {"classes": chosen} | entry.settings
        model = load_model(
            self._file(entry.path), weights=weights, device=self.device, random_start=entry.random_start, **settings
        )
        if chosen and "classes" in entry.settings:  # those named its outputs
            model = model.restricted(chosen)
        return model.judged_over(self.plan.passes)

    def _attack_step(
        self, source: str, spec: str, limits: Budget | None, targeted: bool, swept: dict[str, Any]
    ) -> AttackStep:
        method = self._weights_located(Attack.parse(self._located(spec)).changed(**swept["attack"]))
        given = method.default_budget.limits() if limits is None else limits.limits()
        budget = Budget.parse(given | swept["budget"])
        return AttackStep(source, method.resolved(budget, targeted).shortened(self.schedule), budget, targeted)

    def _rows(self, grid: Grid) -> Iterator[RowPlan]:
        budgets: list[Budget | None] = [*grid.budgets] or [None]
        names = setting_columns(self.plan)
        for source, spec, limits, goal, swept, defense, knowledge in product(
            grid.sources, grid.attacks, budgets, grid.goals, _sweep(grid), grid.defenses, grid.knowledge
        ):
            defenses = chain(map(self._located, defense.split("+")))
            if defenses:
                defenses = tuple(map(self._weights_located, (*defenses[:-1], defenses[-1].changed(**swept["defense"]))))
            knows = knowledge == "through" and bool(defenses) and spec != "none"
            attacking = AttackStep(source)
            if spec != "none":
                attacking = self._attack_step(source, spec, limits, goal == "targeted", swept)
                attacking = replace(attacking, through=defenses if knows else ())
                if grid.match is not None:
                    match = self._attack_step(source, grid.match, limits, attacking.targeted, swept | {"attack": {}})
                    attacking = replace(attacking, match=match)
            matched = f", l2 of {grid.match}" if attacking.match else ""
            settings = {}
            if not attacking.is_clean:
                shortened = {key: getattr(attacking.attack, key) for key in COUNTS if key in swept["attack"]}
                settings = {"budget": attacking.budget.limits(), "attack": swept["attack"] | shortened}
            settings |= {"defense": swept["defense"]} if defenses else {}
            setup: Setup = {
                "grid": grid.name,
                "source": source,
                "attack": spec,
                "budget": "none" if attacking.is_clean else f"{attacking.budget}{matched}",
                "goal": goal if attacking.targeted else "untargeted",
                "defense": defense,
                "knowledge": "through" if knows else "blind",
                "target": source,
            }
            columns = {names[f"{part}.{key}"]: value for part, each in settings.items() for key, value in each.items()}
            for judge in grid.targets or [source]:
                yield RowPlan(JudgeStep(attacking, judge, defenses), setup | {"target": judge}, columns, grid.examples)

    def studies(self) -> list[Study]:
        if not 0 < self.schedule <= 1:
            raise PointnudgeError(f"schedule must be above 0 and at most 1, not {self.schedule}")
        by_classes: dict[str | None, dict[str, RowPlan]] = defaultdict(dict)
        for grid in self.plan.grid:
            by_classes[grid.classes].update({repr((row.setup, row.settings)): row for row in self._rows(grid)})
        studies = []
        for subset, rows in by_classes.items():
            settings: dict[str, Any] = self.plan.data.model_dump() | ({"classes": subset} if subset else {})
            path = settings.pop("path")
            data = open_data(path and self.folder / Path(path).expanduser(), seed=self.plan.seed, **settings)
            names = dict.fromkeys(name for row in rows.values() for name in (row.setup["source"], row.judging.model))
            models = {name: self._model(name, settings["classes"]) for name in names}
            name = subset or (Path(path).name if path else "generated shapes")
            studies.append(
                Study(
                    name,
                    examples_for(next(iter(models.values())), framed_for_all(models, data)),
                    models,
                    list(rows.values()),
                    self.plan.seed,
                    metrics=metrics_of(self.plan),
                )
            )
            _check(studies[-1])
        return studies


def _check(study: Study) -> None:
    sample = study.read(0, SHARD)
    smallest = int(valid_mask(Clouds(sample.points, sample.lengths)).sum(1).min())
    for step in study.steps:
        if isinstance(step, AttackStep):
            step.attack.check(step.budget if step.match is None else replace(step.budget, l2=0.0), smallest)
            step.attack.check_task(study.task)
