"""Hardening: an audit, fine-tuning against its threats, and the same audit again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pointnudge.api.audits import audit
from pointnudge.auditing.suite import CORRUPTIONS, chosen_threats, standard_threats, suite_for
from pointnudge.auditing.threats import Threat, parsed
from pointnudge.budget import Budget
from pointnudge.data import Dataset, Source, open_data
from pointnudge.data.selection import drawn
from pointnudge.detection import DETECTION
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.comparison import compare
from pointnudge.evaluation.frames import framed_for
from pointnudge.evaluation.inputs import read, spread_over, task_for
from pointnudge.evaluation.results import Results
from pointnudge.settings import as_list
from pointnudge.training.adversaries import QUICK
from pointnudge.training.hardening import hardening_recipe
from pointnudge.training.learner import Learner
from pointnudge.training.loop import Epoch, fit
from pointnudge.training.provenance import apart
from pointnudge.training.recipe import OWN_MODEL
from pointnudge.training.resuming import resume_path
from pointnudge.victims.loading import load_model
from pointnudge.victims.victim import Victim

DEFAULT_THREATS = ("dense",)
_DENSE_EXCESS = 1.5  # two steps reach less far than the audit's attack, so they get a larger radius
_TRAINED_AS = {"query": "few-point", "transfer": "dense"}  # the same budgets, with less knowledge of the model


@dataclass(frozen=True)
class Hardened:
    """What `harden` made, and how it fares on clouds that it was not trained on."""

    victim: Victim  # `victim.model` is the fine-tuned copy of the module
    before: Results
    after: Results
    comparison: list[dict[str, Any]]  # `compare(before, after)`
    epochs: list[Epoch]
    notes: list[str]


@torch.inference_mode(False)
def harden(
    model: Victim | nn.Module | str | Path,
    data: Dataset | Source | str | Path,
    *,
    out: str | Path | None = None,
    test: Dataset | Source | None = None,
    threats: Sequence[str | Threat] | None = None,
    level: str = "medium",
    seed: int = 0,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    **changes: Any,
) -> Hardened:
    """Fine-tune a copy of `model` against `threats`, and audit it before and after on the same held-out clouds.

    Args:
        model: a victim, a module, or what `load_model` takes. Defences are audited, but not trained through.
        data: labelled clouds to train on. Of a path, its training split.
        out: a .safetensors, .pt or .pth file for the weights. With it, repeating an interrupted call resumes it.
        test: the clouds to audit. By default a draw from a path's test split, or else from a held-out fifth of `data`.
        threats: as for `audit`; by default "dense".
        level: the budgets to train against, and the largest to audit.
        changes: to the recipe, such as epochs=4 or clean_weight=0.6.
    """
    victim = (
        load_model(model) if isinstance(model, str | Path) else model if isinstance(model, Victim) else Victim(model)
    )
    if victim.task == DETECTION:
        raise PointnudgeError("harden fine-tunes classifiers and segmenters, not detectors")
    chosen = as_list(threats or DEFAULT_THREATS)
    if not isinstance(data, Dataset | Source):
        path, data = data, open_data(data, split="train", seed=seed)
        if test is None and data.has_splits:
            test = open_data(path, seed=seed)
            test = drawn(test, audited_clouds(victim, test), seed)
    clouds, audited = _parted(victim, data, test)
    learner = Learner(victim, clouds)
    OWN_MODEL.revised(**changes)  # a mistake in them is reported before the audit, not after

    before = audit(victim, audited, threats=chosen, level=level, seed=seed)
    assert before.audit is not None
    against = _adversaries(victim, clouds, chosen, level, before.audit["cloud_radius"])
    recipe, note = hardening_recipe(victim.undefended(), clouds, against)
    resume = None if out is None else resume_path(out)
    fitted = fit(recipe.revised(seed=seed, **changes), clouds, victim.device, learner, resume, on_epoch)
    hardened = learner.finished(out, **fitted.provenance)
    after = audit(hardened, audited, threats=chosen, level=level, seed=seed)
    if resume is not None:  # kept until now, so that an interrupted audit costs no training
        resume.unlink()
    notes = list(dict.fromkeys([*clouds.notes, *before.notes, *after.notes, note]))
    return Hardened(hardened, before, after, compare(before, after), fitted.epochs, notes)


def audited_clouds(victim: Victim, data: Dataset | Source) -> int:
    """How many clouds are audited by default: half of what `audit` draws, as there are two audits."""
    return max(task_for(victim, framed_for(victim, data)).audited // 2, 4)


def _parted(victim: Victim, data: Dataset | Source, test: Dataset | Source | None) -> tuple[Dataset, Dataset]:
    """The clouds to train on and those to audit, in the model's frame and with none in common."""

    def whole(clouds: Dataset | Source) -> Dataset:
        return read(framed_for(victim, clouds), slice(None)).relabelled(victim.classes)

    clouds = whole(data)
    if clouds.labels is None:
        raise PointnudgeError("hardening needs labelled data")
    given = None if test is None else whole(test)
    clouds, audited = apart(victim, clouds, given)
    return clouds, audited if audited is given else spread_over(audited, audited_clouds(victim, audited))


def _adversaries(
    victim: Victim, data: Dataset, asked: Sequence[str | Threat], level: str, radius: float
) -> dict[str, Budget | None]:
    """The quick form of each standard threat, and the first attack of any other."""
    task = task_for(victim, data)
    standard = standard_threats(suite_for(task, data))
    points = data.points.shape[1] if data.lengths is None else int(data.lengths.min())
    against: dict[str, Budget | None] = {CORRUPTIONS: None} if CORRUPTIONS in asked else {}
    for threat in chosen_threats(standard, task, asked, ()):
        if level not in threat.levels:
            raise PointnudgeError(f"the threat {threat.name} has no {level} budget")
        budget, name = threat.budget(level, radius, points), _TRAINED_AS.get(threat.name, threat.name)
        is_quick = name in QUICK and threat == standard.get(threat.name)
        if is_quick and name == "dense" and budget.radius:
            budget = Budget(radius=_DENSE_EXCESS * budget.radius)
        against[name if is_quick else str(parsed(threat.attacks, budget)[0])] = budget
    return against
