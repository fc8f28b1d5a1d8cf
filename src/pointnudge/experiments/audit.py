"""The audit: the standard suite as a study, after checking that the model and the data suit each other."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pointnudge.attacks import Noise
from pointnudge.core import Attack, Budget, Clouds, Defense, Victim
from pointnudge.core.clouds import radii, real
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.experiments import probes
from pointnudge.experiments.certification import certify, obstacle
from pointnudge.experiments.findings import findings
from pointnudge.experiments.inputs import labelled_for
from pointnudge.experiments.results import Results, collect
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import Craft, Row, Study, Verdicts
from pointnudge.loading import load_model

SUITE = tomllib.loads(Path(__file__).with_name("suite.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Audit:
    """A checked audit, ready to run."""

    study: Study
    victim: Victim
    not_run: dict[str, str]  # threats, with the reason
    size: float  # the clouds' median radius

    def run(self, store: Store, scheduler: str | None) -> Results:
        behind = "".join(f" behind {each}" for each in self.study.rows[0].verdicts.defenses[::-1])
        results = collect(f"Audit of {self.victim.name}{behind} on {self.study.name}", [self.study], store, scheduler)
        certificate = None if obstacle(self.victim) else certify(self.victim, self.study.data)
        results.audit = findings(results, certificate) | {"not_run": self.not_run, "cloud_radius": self.size}
        return results


@dataclass(frozen=True)
class _Suite:
    model: str
    defenses: tuple[Defense, ...]
    budgets: dict[str, dict[str, Budget]]  # by level, then by kind

    def row(self, craft: Craft, threat: str, level: str = "", kind: str = "", examples: int = 0) -> Row:
        columns = {
            "threat": threat,
            "level": level,
            "kind": kind,
            "source": craft.model,
            "attack": "none" if craft.is_clean else craft.attack.title(),
            "budget": "none" if craft.is_clean else str(craft.budget),
            **({} if craft.is_clean else craft.budget.limits()),
            "goal": "untargeted",
            "defense": "+".join(map(str, self.defenses)) or "none",
            "knowledge": "through" if craft.through else "blind",
            "target": self.model,
        }
        return Row(Verdicts(craft, self.model, self.defenses), columns, examples)

    def cascade(self, threat: str, source: str, through: tuple[Defense, ...]) -> Iterator[Row]:
        kind, own = SUITE["threats"][threat]["budget"], source == self.model
        previous: tuple[Craft, ...] = ()
        for level, budgets in self.budgets.items():
            for spec in SUITE["threats"][threat]["attacks"]:
                method = Attack.parse(spec.format(radius=budgets[kind].radius))
                previous = (Craft(source, method, budgets[kind], through=through, after=previous if own else ()),)
            shown = threat in ("few-point", "dense") or level == next(reversed(self.budgets))
            yield self.row(previous[0], threat, level, kind, 2 * (shown and (through == self.defenses or not own)))

    def rows(self, threats: Sequence[str], surrogate: str) -> Iterator[Row]:
        yield self.row(Craft(self.model), "clean")
        for threat in threats:
            if threat == "transfer":
                yield from self.cascade(threat, surrogate, ())
            else:
                yield from self.cascade(threat, self.model, self.defenses)
                if self.defenses and threat != "query":
                    yield from self.cascade(threat, self.model, ())
        for kind in dict.fromkeys(SUITE["threats"][threat]["budget"] for threat in threats):
            for level, budgets in self.budgets.items():
                yield self.row(Craft(self.model, Noise(), budgets[kind]), "noise", level, kind)


def _budgets(level: str, size: float, fewest: int) -> dict[str, dict[str, Budget]]:
    levels = list(SUITE["levels"])
    if level not in levels:
        raise unknown("level", level, levels)

    def scaled(limits: dict[str, Any]) -> Budget:
        points = min(limits["points"], fewest) if "points" in limits else None
        return Budget(points=points, radius=float(f"{limits['radius'] * size:.2g}"))

    return {
        name: {kind: scaled(limits) for kind, limits in SUITE["levels"][name].items()}
        for name in levels[: levels.index(level) + 1]
    }


def _shipped_surrogate(victim: Victim, sample: Dataset) -> Victim | None:
    """A shipped PointNet with other weights than `victim`'s, if it knows the classes and gets the data right."""
    for name in ("pointnet-b", "pointnet"):
        candidate = load_model(name, device=victim.device)
        first = next(iter(getattr(victim.model, "parameters", list)()), None)
        if first is not None and torch.equal(first, next(candidate.model.parameters())):  # type: ignore[attr-defined]
            continue
        try:
            candidate = candidate.restricted(victim.classes or sample.classes or ["unnamed"])
        except PointnudgeError:
            return None
        return None if probes.mismatch(candidate, sample) else candidate
    return None


def prepare_audit(
    victim: Victim,
    data: Dataset | Source,
    name: str,
    surrogate: Victim | None,
    threats: Sequence[str] | None,
    level: str,
    seed: int,
) -> Audit:
    for threat in threats or ():
        if threat not in SUITE["threats"]:
            raise unknown("threat", threat, SUITE["threats"])
    given = probes.spread_over(data)
    sample = labelled_for(victim.undefended(), given, seed)
    segments = sample.labels is not None and sample.labels.ndim == 2
    sizes = real(Clouds(sample.points, sample.lengths)).sum(1).tolist()
    size = float(torch.cat([radii(cloud[None, :n]) for cloud, n in zip(sample.points, sizes, strict=True)]).median())
    budgets, few = _budgets(level, size, min(sizes)), sample.take(slice(2 if segments else 8))

    victim = probes.with_hidden_randomness(victim, few)
    if given.labels is not None and (mismatch := probes.mismatch(victim, sample)):
        raise PointnudgeError(f"an audit would mean nothing: {mismatch}")
    not_run = {threat: "not asked for" for threat in SUITE["threats"] if threats and threat not in threats}
    if {"few-point", "dense"} - not_run.keys() and not probes.has_gradients(victim, few):
        not_run |= dict.fromkeys(("few-point", "dense"), "the model is a function without gradients")
    if segments:
        not_run.setdefault("transfer", "it is for classifiers only")
    if "transfer" not in not_run:
        if surrogate is None:
            surrogate = _shipped_surrogate(victim, sample)
        elif surrogate.classes and (classes := victim.classes or sample.classes):
            surrogate = surrogate.restricted(classes)
        if surrogate is None:
            not_run["transfer"] = "no shipped model knows these classes and clouds; give a surrogate"
    if not (running := [threat for threat in SUITE["threats"] if threat not in not_run]):
        raise PointnudgeError(f"no threat can run: {'; '.join(f'{k}, {v}' for k, v in not_run.items())}")

    bare = victim.undefended()
    models, other = {victim.name: bare}, ""
    if "transfer" in running and surrogate is not None:
        other = surrogate.name if surrogate.name != victim.name else "surrogate"
        models[other] = surrogate
    suite = _Suite(victim.name, victim.defenses[: len(victim.defenses) - len(bare.defenses)], budgets)
    return Audit(Study(name, data, models, list(suite.rows(running, other)), seed), victim, not_run, size)
