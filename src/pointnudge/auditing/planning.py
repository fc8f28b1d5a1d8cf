"""From a victim and data to an audit that is ready to run, after checking that its figure can mean something."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from pointnudge.attacks.base import Attack
from pointnudge.auditing.cascades import Cascades
from pointnudge.auditing.checks import checked_sample, doubts_from, unseen_clouds, why_wrong_size
from pointnudge.auditing.routes import Access, access_to
from pointnudge.auditing.suite import CORRUPTIONS, chosen_threats, standard_threats, suite_for, why_unfit
from pointnudge.auditing.surrogate import SurrogateGradient, fitted_surrogate, shipped_surrogate
from pointnudge.auditing.threats import Threat
from pointnudge.clouds import Clouds, radii, valid_mask
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.detection import DETECTION
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.audit_schema import ThreatAbout
from pointnudge.evaluation.inputs import task_for
from pointnudge.evaluation.mismatch import mismatch
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.experiments.study import AttackStep, Study
from pointnudge.task import CLASSIFICATION
from pointnudge.victims.victim import Victim

_TESTED = 8  # clouds that the gradient is tested on; 2 where each has a label per point
_TEST_STEP = 0.025  # of the clouds' radius, unless a threat gives a dense budget in the data's units
_ATTACKERS = {
    "white-box": "the model's gradients (white-box)",
    "query": "only the model's scores (query)",
    "labels": "only the class that the model names",
    "none": "nothing of the model",
}


@dataclass(frozen=True)
class AuditRequest:
    """What the user asked of an audit. See `pn.audit`."""

    name: str
    surrogate: Victim | None
    threats: Sequence[str | Threat] | None
    attacks: Sequence[str | Attack]
    level: str
    seed: int


@dataclass(frozen=True)
class Audit:
    """A checked audit, ready to run."""

    study: Study
    victim: Victim
    threats: list[ThreatAbout]  # those that run
    not_run: dict[str, str]  # the others, with the reason
    doubts: list[str]
    adaptations: list[str]
    radius: float  # the clouds' median
    corruptions: str | None  # their family, if they were asked for


def _test_step(threats: Sequence[Threat], radius: float) -> float:
    budgets = [budget for threat in threats if not threat.relative for budget in threat.budgets.values()]
    dense = [budget.radius for budget in budgets if budget.radius and budget.points is None]
    return statistics.median(dense) if dense else _TEST_STEP * radius


def _about(threat: Threat, access: Access, surrogate: str) -> ThreatAbout:
    most = min((method.access for method in threat.methods), key=list(_ATTACKERS).index)
    has = "labels" if access.labels_only else "query" if most == "white-box" and not access.sound else most
    attacker = f"only another model, {surrogate} (transfer)" if threat.transfer else _ATTACKERS[has]
    return {"name": threat.name, "title": threat.heading or threat.name, "attacker": attacker}


def _transfer_source(given: Victim | None, victim: Victim, sample: Dataset, fitted: Callable[[], Victim]) -> Victim:
    if given is None:
        return shipped_surrogate(victim, sample) or fitted()
    if given.classes and (classes := victim.classes or sample.classes):
        given = given.restricted(classes)
    if cause := mismatch(given, sample):
        raise PointnudgeError(f"the surrogate does not suit the data: {cause}")
    return given


def prepare_audit(victim: Victim, data: Dataset | Source, request: AuditRequest) -> Audit:
    if request.level not in LEVELS:
        raise unknown("level", request.level, LEVELS)
    bare, (data, doubts) = victim.undefended(), unseen_clouds(victim, data)
    defenses, task = victim.defenses[: len(victim.defenses) - len(bare.defenses)], task_for(bare, data)
    suite = suite_for(task, data)
    threats = chosen_threats(standard_threats(suite), task, request.threats, request.attacks)
    sample = checked_sample(victim, data, task, request.seed)
    sizes = valid_mask(Clouds(sample.points, sample.lengths)).sum(1).tolist()
    radius = float(torch.cat([radii(cloud[None, :n]) for cloud, n in zip(sample.points, sizes, strict=True)]).median())
    unfit = {
        each.name: why for each in threats if (why := why_unfit(each, task) or why_wrong_size(victim, sample, each))
    }
    threats = [threat for threat in threats if threat.name not in unfit]
    not_run = unfit if request.threats else {}  # a threat that cannot apply is only missed if it was asked for

    access = access_to(
        bare, defenses, sample.take(slice(2 if task.per_point else _TESTED)), _test_step(threats, radius)
    )
    fitted = cache(partial(fitted_surrogate, bare, sample))
    adaptations = [f"The {name} threat does not apply: {why}." for name, why in unfit.items() if name not in not_run]
    if access.adaptation and any(threat.needs_gradients for threat in threats):
        adaptations.append(access.adaptation)
    if not access.sound and task == CLASSIFICATION and any(threat.needs_gradients for threat in threats):
        borrowed = SurrogateGradient(surrogate=fitted(), digest=fitted().fingerprint(), guides=not access.scores)
        access = replace(access, routes=[*access.routes, (borrowed, *defenses)])
        adaptations.append("The attacks took their gradient from a small network fitted to the model's answers.")

    levels = LEVELS[: LEVELS.index(request.level) + 1]
    cascades = Cascades(victim.name, defenses, access, levels, radius, min(sizes))
    not_run |= {threat.name: why for threat in threats if (why := cascades.why_not(threat))}
    threats = [threat for threat in threats if threat.name not in not_run]
    if not_run and not threats:
        raise PointnudgeError(f"no threat can run: {'; '.join(f'{name}, as {why}' for name, why in not_run.items())}")
    models, other = {victim.name: bare}, ""
    if any(threat.transfer for threat in threats):
        source = _transfer_source(request.surrogate, victim, sample, fitted)
        other = source.name if source.name != victim.name else "surrogate"
        models[other] = source
    study = Study(request.name, data, models, cascades.rows(threats, other), request.seed)
    for step in study.steps:
        if isinstance(step, AttackStep) and task != DETECTION:
            step.attack.check(step.budget, min(sizes))
    about = [_about(threat, access, other) for threat in threats]
    family = "lidar" if task == DETECTION else "modelnet-c"
    corruptions = family if not request.threats or CORRUPTIONS in request.threats else None
    return Audit(
        study, victim, about, not_run, [*doubts, *doubts_from(access, threats)], adaptations, radius, corruptions
    )
