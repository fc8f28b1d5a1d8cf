"""Noticing that a model and its data do not suit each other, and finding the likeliest cause."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, radii, repeated
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.evaluation.inputs import labelled_for, spread_over, task_for
from pointnudge.goal import Goal
from pointnudge.metrics import Rate
from pointnudge.victims.victim import Victim


def _alternatives(sample: Dataset) -> Iterator[tuple[str, Tensor]]:
    """The usual mismatches between data and a model, each with the clouds as they would be without it."""
    points = repeated(Clouds(sample.points, sample.lengths))
    xyz, rest = points[:, :, :3], points[:, :, 3:]
    x, y, z = xyz.unbind(2)
    turns = {
        "the data's up axis is z and the model's is y (set --up z)": (x, z, -y),
        "the data's up axis is x and the model's is y (set --up x)": (-y, x, z),
        "the data's up axis is y and the model's is z (turn it, or say --up y for files that were taken as z up)": (
            x,
            -z,
            y,
        ),
    }
    for cause, axes in turns.items():
        yield cause, torch.cat([torch.stack(axes, 2), rest], 2)
    unit = (xyz - xyz.mean(1, keepdim=True)) / radii(xyz)[:, None, None]
    yield (
        "the data's scale or position is not the model's (centre it in the unit sphere)",
        torch.cat([unit, rest], 2),
    )


def accuracy_warnings(victim: Victim, data: Dataset | Source, accuracy: Rate) -> list[str]:
    """A note for results whose clean `accuracy` is so low that the model and the data may not match."""
    if accuracy.high >= 0.8:
        return []
    found = mismatch(victim, labelled_for(victim, spread_over(data, task_for(victim, data).sampled), 0))
    return [] if found is None else [f"For {victim.name}, {found}."]


def mismatch(victim: Victim, sample: Dataset) -> str | None:
    """If the model is near chance on `sample`, or plainly mismatched with it: that, and the likeliest cause."""
    labels, victim = sample.labels, victim.undefended()
    assert labels is not None
    verdict = victim.verdict(Clouds(sample.points, sample.lengths), 0)
    task = task_for(victim, sample)
    Goal(labels, task=task).check(verdict.scores)
    mask = task.counted(labels, Clouds(sample.points, sample.lengths))
    classes = verdict.scores.shape[-1]

    def skill(right: Tensor) -> float:
        """Accuracy on a scale from chance, 0, to perfect, 1."""
        return (float(right[mask].float().mean()) - 1 / classes) / (1 - 1 / classes)

    found = skill(verdict.predictions == labels)
    constant = len(verdict.predictions[mask].unique()) == 1 < len(labels[mask].unique()) and len(labels) >= 8
    if found >= 0.5 and not constant:
        return None
    causes = {cause: skill(victim.predict(points, sample.lengths) == labels) for cause, points in _alternatives(sample)}
    if mask.sum() >= 3 * len(labels[mask].unique()):  # with fewer, any predictions fit some order
        from scipy.optimize import linear_sum_assignment

        confusion = (labels[mask] * classes + verdict.predictions[mask]).bincount(minlength=classes**2)
        order = torch.from_numpy(linear_sum_assignment(confusion.view(classes, classes).numpy(), maximize=True)[1])
        cause = "the data's classes are in another order than the model's (name the model's, with --classes)"
        causes[cause] = skill(verdict.predictions == order[labels]) - 0.1  # fitted, so it flatters itself
    cause = max(causes, key=causes.__getitem__)
    explained = causes[cause] > found + 0.3 and len(labels) >= 8
    if explained or constant or found < 0.15:
        accuracy = float((verdict.predictions == labels)[mask].float().mean())
        advice = (
            f"the likeliest cause is that {cause}"
            if explained
            else "unless they are attacked already, check the up axis, scale and class order"
        )
        return f"clean accuracy is {accuracy:.0%} on {len(labels)} clouds, where chance is {1 / classes:.0%}; {advice}"
    return None
