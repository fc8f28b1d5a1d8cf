"""The audit: the standard suite as a study, after checking that the model and the data suit each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from pointnudge.attacks.noise import Noise
from pointnudge.auditing import checks
from pointnudge.auditing.threats import STANDARD, Threat
from pointnudge.budget import Budget
from pointnudge.clouds import Clouds, radii, valid_mask
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.audit_schema import ThreatAbout
from pointnudge.evaluation.inputs import labelled_for, spread_over, task_for
from pointnudge.evaluation.mismatch import mismatch
from pointnudge.evaluation.rows import LIMIT_COLUMNS, Setup
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.experiments.study import AttackStep, JudgeStep, RowPlan, Study
from pointnudge.victims.defense import Defense
from pointnudge.victims.loading import load_model
from pointnudge.victims.victim import Victim


@dataclass(frozen=True)
class Audit:
    """A checked audit, ready to run."""

    study: Study
    victim: Victim
    not_run: dict[str, str]  # threats, with the reason
    radius: float  # the clouds' median radius
    threats: list[ThreatAbout]
    doubts: list[str]
    adaptations: list[str]


@dataclass(frozen=True)
class _Rows:
    """Makes the rows that judge one model behind its defences."""

    model: str
    defenses: tuple[Defense, ...]
    levels: tuple[str, ...]
    radius: float
    points: int

    def row(self, step: AttackStep, threat: str, level: str = "", kind: str = "", examples: int = 0) -> RowPlan:
        setup: Setup = {
            "threat": threat,
            "level": level,
            "kind": kind,
            "source": step.model,
            "attack": "none" if step.is_clean else step.attack.title(),
            "budget": "none" if step.is_clean else str(step.budget),
            "goal": "untargeted",
            "defense": "+".join(map(str, self.defenses)) or "none",
            "knowledge": "through" if step.through else "blind",
            "target": self.model,
        }
        limits = {} if step.is_clean else {LIMIT_COLUMNS[name]: value for name, value in step.budget.limits().items()}
        return RowPlan(JudgeStep(step, self.model, self.defenses), setup, limits, examples)

    def budgets(self, threat: Threat) -> dict[str, Budget]:
        return {each: threat.budget(each, self.radius, self.points) for each in threat.levels if each in self.levels}

    def cascade(self, threat: Threat, source: str, through: tuple[Defense, ...]) -> Iterator[RowPlan]:
        previous: tuple[AttackStep, ...] = ()
        for level, budget in self.budgets(threat).items():
            for method in threat.methods(budget):
                after = () if threat.transfer else previous
                previous = (AttackStep(source, method, budget, through=through, after=after),)
            shown = 2 * (through == self.defenses or threat.transfer)
            yield self.row(previous[0], threat.name, level, threat.kind or threat.name, shown)

    def rows(self, threats: Sequence[Threat], surrogate: str) -> Iterator[RowPlan]:
        yield self.row(AttackStep(self.model), "clean")
        for threat in threats:
            if threat.transfer:
                yield from self.cascade(threat, surrogate, ())
            else:
                yield from self.cascade(threat, self.model, self.defenses)
                if self.defenses and _needs_gradients(threat):
                    yield from self.cascade(threat, self.model, ())
        for kind, threat in {threat.kind: threat for threat in threats if threat.kind}.items():
            for level, budget in self.budgets(threat).items():
                yield self.row(AttackStep(self.model, Noise(), budget), "noise", level, kind)


def _needs_gradients(threat: Threat) -> bool:
    methods = threat.methods(threat.budgets[threat.levels[0]])
    return not threat.transfer and any(method.access == "white-box" for method in methods)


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
        return None if mismatch(candidate, sample) else candidate
    return None


def prepare_audit(
    victim: Victim,
    data: Dataset | Source,
    name: str,
    surrogate: Victim | None,
    threats: Sequence[str | Threat] | None,
    level: str,
    seed: int,
) -> Audit:
    for threat in threats or ():
        if not isinstance(threat, Threat) and threat not in STANDARD:
            raise unknown("threat", threat, STANDARD)
    if level not in LEVELS:
        raise unknown("level", level, LEVELS)
    asked = [each if isinstance(each, Threat) else STANDARD[each] for each in threats or STANDARD]
    task = task_for(victim.undefended(), data)
    given = spread_over(data, task.sampled)
    sample = labelled_for(victim.undefended(), given, seed)
    sizes = valid_mask(Clouds(sample.points, sample.lengths)).sum(1).tolist()
    size = float(torch.cat([radii(cloud[None, :n]) for cloud, n in zip(sample.points, sizes, strict=True)]).median())
    few = sample.take(slice(2 if task.per_point else 8))

    victim = checks.with_hidden_randomness(victim, few)
    if given.labels is not None and (cause := mismatch(victim, sample)):
        raise PointnudgeError(f"an audit would mean nothing: {cause}")
    not_run = {}
    if (white_box := [each.name for each in asked if _needs_gradients(each)]) and not checks.has_gradients(victim, few):
        not_run |= dict.fromkeys(white_box, "the model is a function without gradients")
    transfers = [each.name for each in asked if each.transfer]
    if task.per_point:
        not_run |= dict.fromkeys(transfers, "it is for classifiers only")
    elif transfers:
        if surrogate is None:
            surrogate = _shipped_surrogate(victim, sample)
        elif surrogate.classes and (classes := victim.classes or sample.classes):
            surrogate = surrogate.restricted(classes)
        if surrogate is None:
            not_run |= dict.fromkeys(transfers, "no shipped model knows these classes and clouds; give a surrogate")
    if not (running := [threat for threat in asked if threat.name not in not_run]):
        raise PointnudgeError(f"no threat can run: {'; '.join(f'{k}, {v}' for k, v in not_run.items())}")

    bare = victim.undefended()
    models, other = {victim.name: bare}, ""
    if any(threat.transfer for threat in running) and surrogate is not None:
        other = surrogate.name if surrogate.name != victim.name else "surrogate"
        models[other] = surrogate
    added = victim.defenses[: len(victim.defenses) - len(bare.defenses)]
    suite = _Rows(victim.name, added, LEVELS[: LEVELS.index(level) + 1], size, min(sizes))
    return Audit(
        Study(name, data, models, list(suite.rows(running, other)), seed),
        victim,
        not_run,
        size,
        [{"name": t.name, "title": t.heading or t.name, "attacker": "the model's gradients"} for t in running],
        [],
        [],
    )
