"""Solid shapes of ModelNet classes, built from primitives, so that nothing has to be downloaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pointnudge.data import limits
from pointnudge.data.classes import MODELNET40, listed, positions
from pointnudge.data.prepare import DEFAULT_POINTS, normalised
from pointnudge.data.shapes.designs import DESIGNS
from pointnudge.data.shapes.solid import Solid
from pointnudge.data.source import Cloud, Entry, Request, Source
from pointnudge.errors import PointnudgeError, unknown

GENERATED = tuple(sorted(DESIGNS))
DEFAULT_COUNT = 128
_STREAMS = {"test": 0, "train": 1, "val": 2}


def generate_solid(class_name: str, rng: np.random.Generator) -> Solid:
    """A random solid of one of the `GENERATED` classes: y up, centred, just inside the unit sphere.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> chair = generate_solid("chair", rng)
        >>> chair.sample(300, rng).shape, chair.contains(np.ones((1, 3))).tolist()
        ((300, 3), [False])
    """
    if class_name not in DESIGNS:
        raise unknown("generated class", class_name, GENERATED)
    return Solid(tuple(DESIGNS[class_name](rng.uniform))).normalised(rng)


@dataclass(frozen=True)
class Generator:
    """Makes the numbered shapes of one class and split."""

    label: int
    split: str
    request: Request

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        for row in rows:
            rng = np.random.default_rng([self.request.seed, _STREAMS[self.split], self.label, row])
            solid = generate_solid(MODELNET40[self.label], rng)
            points, _ = normalised(solid.sample(self.request.points or DEFAULT_POINTS, rng), "y")
            yield Cloud(points.astype(np.float32))


def open_generated(request: Request, count: int | None, classes: Sequence[str] | None) -> Source:
    """`count` shapes, from each of `classes` that can be generated in turn."""
    count = count or DEFAULT_COUNT
    limits.check_count(count, "clouds", limits.MAX_CLOUDS)
    if request.up not in (None, "y"):
        raise PointnudgeError(f"generated shapes are y up, so the up axis cannot be {request.up}")
    wanted = GENERATED if classes is None else classes
    kinds = [GENERATED[place] for place in positions(wanted, GENERATED) if place >= 0]
    if not kinds:
        raise PointnudgeError(f"cannot generate {listed(wanted)}; choose from {', '.join(GENERATED)}")
    splits = ("test", "train") if request.split == "all" else (request.split or "test",)
    makers = [Generator(MODELNET40.index(kind), split, request) for split in splits for kind in kinds]
    entries = []
    for index in range(count):
        maker, row = makers[index % len(makers)], index // len(makers)
        entries.append(Entry(f"{MODELNET40[maker.label]}_{maker.split}_{row:04}", maker, row, maker.label))
    note = f"These are generated shapes of {min(count, len(kinds))} ModelNet classes, not a real data set."
    return Source(entries, MODELNET40, notes=(note,), frame="unit")
