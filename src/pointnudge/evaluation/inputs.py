"""Fitting data to the model that will see it."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from pointnudge.data import Dataset, Source
from pointnudge.data.dataset import Indices
from pointnudge.errors import PointnudgeError
from pointnudge.task import Task, task_of
from pointnudge.victims.victim import Victim

UNLABELLED = "The data has no labels, so the model's own prediction on each clean cloud is its label."


def read(data: Source | Dataset, rows: Indices) -> Dataset:
    return data.read(rows) if isinstance(data, Source) else data.take(rows)


def in_parts(data: Source | Dataset, size: int = 64) -> Iterator[Dataset]:
    for first in range(0, len(data), size):
        yield read(data, slice(first, first + size))


def labelled_for(victim: Victim, clouds: Dataset, seed: int) -> Dataset:
    """`clouds` with labels numbered as `victim` does, or with its predictions if they have none."""
    clouds = clouds.relabelled(victim.classes)
    if clouds.labels is not None:
        return clouds
    labels = victim.predict(clouds.points, clouds.lengths, seed=seed)
    if (labels < 0).any():
        raise PointnudgeError("the model's scores are NaN on clean clouds, so they cannot serve as labels")
    return replace(clouds, labels=labels, notes=(*clouds.notes, UNLABELLED))


def task_for(victim: Victim, data: Source | Dataset) -> Task:
    """What `victim` is asked on `data`."""
    first = labelled_for(victim, read(data, slice(1)), 0)
    assert first.labels is not None
    return task_of(first.labels, victim.task, first.task)


def spread_rows(total: int, count: int) -> torch.Tensor:
    """`count` positions from all over `total` clouds, which may be sorted by class."""
    return torch.randperm(total, generator=torch.Generator().manual_seed(0))[:count]


def spread_over(data: Dataset | Source, count: int) -> Dataset:
    return read(data, spread_rows(len(data), count))
