"""Noticing that a model and its data do not suit each other, and finding the likeliest cause."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, repeated, unit_sphere, with_xyz
from pointnudge.data import Dataset, Source
from pointnudge.detection import DETECTION
from pointnudge.evaluation.hollow import constant_answer, top_share, undecided, wrong_unit
from pointnudge.evaluation.inputs import UNLABELLED, read, spread_over, task_for
from pointnudge.goal import Goal
from pointnudge.metrics import Rate
from pointnudge.task import task_of
from pointnudge.victims.victim import Verdict, Victim

_ENOUGH = 8  # clouds, for a pattern among them to be more than luck


def _is_labelled(sample: Dataset) -> bool:
    return sample.labels is not None and UNLABELLED not in sample.notes


def accuracy_warnings(victim: Victim, data: Dataset | Source, accuracy: Rate) -> list[str]:
    """A note for results that may be hollow: those with a low clean `accuracy`, or without labels to measure it."""
    if victim.task == DETECTION or (accuracy.high >= 0.8 and _is_labelled(read(data, slice(1)))):
        return []
    found = mismatch(victim, spread_over(data, task_for(victim, data).sampled))
    return [] if found is None else [f"For {victim.name}, {found}."]


def mismatch(victim: Victim, sample: Dataset) -> str | None:
    """Why figures for `victim`, with its defences, would mean nothing on clouds like `sample`; None if they would.

    The sample may be unlabelled.
    """
    if victim.task == DETECTION:
        return None  # its examples are all of the classes that it finds, so there is no chance to compare with
    clouds = Clouds(sample.points, sample.lengths)
    verdict = victim.verdict(clouds, 0)
    if verdict.scores.shape[-1] < 2:
        return "the model has one class only, so it can never be wrong; keep two or more"
    if not _is_labelled(sample):
        found = wrong_unit(victim, clouds, verdict) or constant_answer(victim, clouds, verdict.predictions, 0.75)
        return found or undecided(clouds, verdict.scores)
    sample = sample.relabelled(victim.classes)
    assert sample.labels is not None
    task = task_of(sample.labels, victim.task, sample.task)
    Goal(sample.labels, task=task).check(verdict.scores)
    counted = task.counted(sample.labels, clouds)
    if not counted.any():
        return "every label of the data is ignored"
    return _near_chance(victim, clouds, verdict, sample.labels, counted)


def _chance(labels: Tensor, classes: int) -> float:
    """The accuracy of always naming the commonest class. On one class that is perfect, so any class is taken."""
    return share if (share := top_share(labels)) < 1 else 1 / classes


def _skill(predictions: Tensor, labels: Tensor, classes: int) -> float:
    """Accuracy on a scale from chance, 0, to perfect, 1.

    On skewed data a model may trail the commonest class's share and still know every class; its mean recall shows that.
    """
    right, chance = (predictions == labels).float(), _chance(labels, classes)
    skill = (float(right.mean()) - chance) / (1 - chance)
    sizes = labels.bincount()
    recalls = (labels.bincount(right) / sizes)[sizes > 0]
    by_class = (float(recalls.sum()) - 1) / max(len(recalls) - 1, 1)
    return max(skill, by_class) if by_class >= 0.5 else skill


def _near_chance(victim: Victim, clouds: Clouds, verdict: Verdict, labels: Tensor, counted: Tensor) -> str | None:
    truth, given, classes = labels[counted], verdict.predictions[counted], verdict.scores.shape[-1]
    found, enough = _skill(given, truth, classes), len(labels) >= _ENOUGH
    if found >= 0.5:
        return constant_answer(victim, clouds, verdict.predictions, 1) if top_share(truth) == 1 else None
    causes = {cause: _skill(others[counted], truth, classes) for cause, others in _alternatives(victim, clouds)}
    if len(truth) >= 3 * len(truth.unique()) > 3:  # with fewer, any predictions fit some order
        from scipy.optimize import linear_sum_assignment

        confusion = (truth * classes + given.clamp(min=0)).bincount(minlength=classes**2).view(classes, classes)
        order = torch.from_numpy(linear_sum_assignment(confusion.T.numpy(), maximize=True)[1])
        cause = "the data's classes are in another order than the model's (name the model's, with --classes)"
        causes[cause] = _skill(order[given], truth, classes) - 0.1  # fitted, so it flatters itself
    cause = max(causes, key=causes.__getitem__)
    if enough and causes[cause] > max(found, 0) + 0.3:
        advice = f"the likeliest cause is that {cause}"
    elif enough and top_share(given) >= 0.9:
        advice = "the model gives nearly all of them one class: check its weights, and the data's unit and up axis"
    elif found < 0.15:
        advice = "unless they are attacked already, check the up axis, scale and class order"
    else:
        return None
    accuracy, chance = float((given == truth).float().mean()), _chance(truth, classes)
    return f"clean accuracy is {accuracy:.0%} on {len(labels)} clouds, where chance is {chance:.0%}; {advice}"


def _alternatives(victim: Victim, clouds: Clouds) -> Iterator[tuple[str, Tensor]]:
    """The usual mismatches between data and a model, each with the predictions that there would be without it."""
    if victim.defenses != (bare := victim.undefended()).defenses:
        yield "the defence spoils clean clouds", bare.predict(*clouds)
    x, y, z = repeated(clouds)[:, :, :3].unbind(2)
    turns = {
        "z and the model's is y (set --up z)": (x, z, -y),
        "x and the model's is y (set --up x)": (-y, x, z),
        "y and the model's is z (turn it, or say --up y for files that were taken as z up)": (x, -z, y),
    }
    changed = {f"the data's up axis is {cause}": torch.stack(axes, 2) for cause, axes in turns.items()}
    changed["the data's scale or position is not the model's (set --frame unit)"] = unit_sphere(clouds)
    for cause, xyz in changed.items():
        yield cause, victim.predict(*with_xyz(clouds, xyz))
