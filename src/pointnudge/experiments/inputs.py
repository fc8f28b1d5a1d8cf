"""Fitting data to the model that will see it."""

from collections.abc import Iterator
from dataclasses import replace

from pointnudge.core import Victim
from pointnudge.data import Dataset, Source
from pointnudge.data.dataset import Indices
from pointnudge.errors import PointnudgeError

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
