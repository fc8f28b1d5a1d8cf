"""Labels and targets as users give them, checked and turned into a goal."""

from typing import Any

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, as_tensor, valid_mask
from pointnudge.data.classes import positions
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.goal import Goal
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.task import Task, task_of
from pointnudge.victims.victim import Victim


def _classes(values: Any, name: str, clouds: Clouds, victim: Victim) -> Tensor:
    numbers = as_tensor(values).to(clouds.points.device)
    count, size = clouds.points.shape[:2]
    if numbers.is_floating_point() and (numbers != numbers.round()).any():
        raise PointnudgeError(f"{name}s must be whole numbers")
    if numbers.shape == (count, 1) and size != 1:  # as the ModelNet h5 files store them
        numbers = numbers[:, 0]
    numbers = (numbers.expand(count) if numbers.ndim == 0 else numbers).long().clone()
    if numbers.shape not in ((count,), (count, size)):
        raise PointnudgeError(f"{name}s must be ({count},) or ({count}, {size}), not {tuple(numbers.shape)}")
    if numbers.ndim == 2:
        numbers = torch.where(valid_mask(clouds), numbers, 0)
    if numbers.min() < 0 and (numbers.ndim == 1 or name == "target"):
        raise PointnudgeError(f"{name} {int(numbers.min())} is negative")
    if victim.classes and numbers.max() >= len(victim.classes):
        raise PointnudgeError(f"{name} {int(numbers.max())} is beyond the model's {len(victim.classes)} classes")
    return numbers


def _random_targets(victim: Victim, clouds: Clouds, labels: Tensor, task: Task, seed: int) -> Tensor:
    """For each cloud, any class but its label; for a scene, any but its commonest."""
    if victim.classes:
        classes = len(victim.classes)
    elif victim.labels_only:
        raise PointnudgeError("random targets need the model's classes: name them")
    else:
        classes = victim.verdict(Clouds(clouds.points[:1][valid_mask(clouds)[:1]][None]), seed).scores.shape[-1]
    if task.per_point:
        counted = task.counted(labels, clouds)
        labels = torch.stack(
            [row[mask].bincount(minlength=1).argmax() for row, mask in zip(labels, counted, strict=True)]
        )
    draws = Draws.seeded(next_seeds(identities(clouds, seed), 7), labels.device)
    return (labels + 1 + draws.integers(classes - 1)) % classes


def class_number(victim: Victim, name: str) -> int:
    """A class from its name, or from its number as text."""
    place = int(positions([name], victim.classes or ())[0])
    if place < 0 and not name.isdecimal():
        raise unknown("target class", name, ["random", *(victim.classes or ())])
    return int(name) if place < 0 else place


def goal_for(victim: Victim, clouds: Clouds, labels: Any, targets: Any, seed: int, task: Task | None) -> Goal:
    if labels is None:
        labels = victim.verdict(clouds, seed).predictions
        if (labels < 0).any():
            raise PointnudgeError("the model's scores are NaN on clean clouds, so they cannot serve as labels")
    labels = _classes(labels, "label", clouds, victim)
    task = task_of(labels, task, victim.task)
    if targets is None:
        return Goal(labels, None, task)
    if isinstance(targets, str):
        is_random = targets == "random"
        targets = _random_targets(victim, clouds, labels, task, seed) if is_random else class_number(victim, targets)
    targets = _classes(targets, "target", clouds, victim)
    if task.per_point:
        return Goal(labels, targets.view(len(labels), -1).expand_as(labels), task)
    if targets.ndim == 2:
        raise PointnudgeError("targets are per point, but labels are per cloud")
    if len(same := (targets == labels).nonzero()):
        raise PointnudgeError(f"the target of cloud {int(same[0])} equals its label, {int(labels[same[0]])}")
    return Goal(labels, targets, task)
