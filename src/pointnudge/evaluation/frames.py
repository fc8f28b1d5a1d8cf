"""Giving a model its clouds in the frame that it expects."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, in_unit_sphere
from pointnudge.data import Dataset, Source
from pointnudge.data.prepare import DEFAULT_POINTS
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import spread_over
from pointnudge.goal import Goal
from pointnudge.task import CLASSIFICATION, SEGMENTATION, task_of
from pointnudge.victims.victim import Victim

Data = TypeVar("Data", Dataset, Source)

_MOST_POINTS = 2**14  # a classifier is not tried on larger clouds, whose neighbour searches may not fit in memory
_SIGNIFICANT = 1.645  # standard deviations: 95%, one-sided


class Reading(NamedTuple):
    """Settings of `open_data`, with the same names."""

    frame: str
    points: int | None = None
    up: str | None = None

    def __str__(self) -> str:
        options = zip(("--frame", "--cloud-points", "--up"), self, strict=True)
        return " ".join(f"{option} {value}" for option, value in options if value)


def framed_for(victim: Victim, data: Data) -> Data:
    """`data` in the frame that `victim` declares, or else in the one where its clean accuracy is highest.

    A note says which. A frame that the user chose is kept, and so are clouds that came from no file.
    """
    if isinstance(data, Source):
        return data if data.frame_is == "fixed" else _framed(victim.undefended(), data)
    if data.origin is None or data.origin.frame_is == "fixed":
        return data
    with suppress(PointnudgeError):  # its files may be gone by now
        origin = replace(data.origin, frame_is="presumed")
        source = _framed(victim.undefended(), origin)
        if source.entries is not origin.entries and _unchanged(data, origin.read()):
            return source.read()
    return data


def framed_for_all(models: Mapping[str, Victim], source: Source) -> Source:
    """`source` in the one frame that all `models` expect. One that declares its frame speaks for the others."""
    declared = {name: model for name, model in models.items() if model.frame is not None}
    framed = {name: framed_for(model, source) for name, model in (declared or models).items()}
    first, *others = (each.read([0]).points for each in framed.values())
    if not all(first.equal(other) for other in others):
        wishes = ", ".join(f"{each.frame} for {name}" for name, each in framed.items())
        raise PointnudgeError(f"the models expect different frames ({wishes}): set --frame, or run them apart")
    return next(iter(framed.values()))


def _unchanged(data: Dataset, loaded: Dataset) -> bool:
    pairs = (data.points, loaded.points), (data.labels, loaded.labels)
    return all(now is then or (now is not None and then is not None and now.equal(then)) for now, then in pairs)


def _framed(victim: Victim, source: Source) -> Source:
    whole = replace(source, entries=source.pool or source.entries)  # a small limit must not blur the evidence
    first = whole.read([0])
    if victim.frame is not None:
        return _as_declared(victim, source, whole)
    if first.labels is None:
        return _without_labels(victim, source, first)
    count = (SEGMENTATION if first.labels.ndim == 2 else CLASSIFICATION).sampled
    presumed = Reading(source.frame) if source.frame_is == "presumed" else None
    right: dict[Reading, Tensor] = {}
    failures = []
    for reading, sample in _samples(whole, count, presumed):
        try:
            right[reading] = _right(victim, sample)
        except PointnudgeError as error:  # such as a model that takes one number of points only
            failures.append(error)
    if not right:
        raise failures[0]
    chosen = _best(right, presumed)
    if chosen == presumed:
        return replace(source, frame_is="fixed")
    return source.reframed(*chosen).noting(f"Reading the clouds with {chosen}: {_accuracies(right)}.")


def _as_declared(victim: Victim, source: Source, whole: Source) -> Source:
    assert victim.frame is not None
    suits = victim.frame == source.frame
    if not suits and victim.frame == "unit" and source.frame_is == "presumed":
        sample = spread_over(whole, 16)  # arrays that are normalised already stay as they are, bit for bit
        suits = in_unit_sphere(Clouds(sample.points, sample.lengths))
    if suits:
        return replace(source, frame_is="fixed", frame=victim.frame)
    how = "centred, y up and in the unit sphere" if victim.frame == "unit" else "in their files' own coordinates"
    return source.reframed(victim.frame).noting(f"{victim.name} takes clouds {how} (--frame {victim.frame}).")


def _without_labels(victim: Victim, source: Source, first: Dataset) -> Source:
    if source.frame_is == "presumed":
        return replace(source, frame_is="fixed")
    if not _takes_scenes(victim, source.reframed("unit").read([0]), first):
        raise PointnudgeError(
            f"the data has no labels to tell which frame {victim.name} expects: set --frame file for the files' own "
            "coordinates and all their points, or --frame unit for 1,024 points, y up, in the unit sphere"
        )
    return source.reframed("file").noting("Scenes keep their units and all their points (--frame file).")


def _takes_scenes(victim: Victim, *samples: Dataset) -> bool:
    if victim.task is not None:
        return victim.task != CLASSIFICATION
    for sample in samples[:-1]:
        with suppress(PointnudgeError):
            return victim.predict(sample.points).ndim == 2
    return victim.predict(samples[-1].points).ndim == 2


def _samples(source: Source, count: int, presumed: Reading | None) -> Iterator[tuple[Reading, Dataset]]:
    """The same clouds in each plausible reading. Within a frame, the usual reading comes first."""

    def sample(reading: Reading, count: int = count) -> Dataset:
        return spread_over(source if reading == presumed else source.reframed(*reading), count)

    if presumed is not None:
        readings = [presumed, Reading("unit" if presumed.frame == "file" else "file")]
    else:
        readings = [Reading("unit"), *[Reading("unit", up="y")] * (not source.request.up and source.file_up != "y")]
        few = sample(Reading("file"), 4)
        size, is_scene = few.points.shape[1], few.labels is not None and few.labels.ndim == 2
        whole = is_scene or source.request.points is not None
        readings += [Reading("file")] * (whole or size <= _MOST_POINTS)
        readings += [Reading("file", DEFAULT_POINTS)] * (not whole and size > DEFAULT_POINTS)
    seen: list[Tensor] = []
    for reading in readings:
        clouds = sample(reading)
        points = clouds.points
        if not any(other.shape == points.shape and torch.allclose(other, points, atol=0.02) for other in seen):
            seen.append(points)
            yield reading, clouds


def _right(victim: Victim, sample: Dataset) -> Tensor:
    """Each cloud's clean accuracy."""
    sample = sample.relabelled(victim.classes)
    assert sample.labels is not None
    clouds, task = Clouds(sample.points, sample.lengths), task_of(sample.labels, victim.task, sample.task)
    verdict = victim.verdict(clouds, 0)
    Goal(sample.labels, task=task).check(verdict.scores)
    counted = task.counted(sample.labels, clouds).view(len(sample), -1)
    return ((verdict.predictions == sample.labels).view_as(counted) & counted).sum(1) / counted.sum(1).clamp(min=1)


def _best(right: dict[Reading, Tensor], presumed: Reading | None) -> Reading:
    def beats(one: Reading, other: Reading) -> bool:
        """A sign test on the clouds where the two differ."""
        gains = right[one] - right[other]
        return bool(gains.sum() > _SIGNIFICANT * gains.norm())

    unbeaten = [reading for reading in right if not any(beats(other, reading) for other in right)]
    if presumed in unbeaten:
        return presumed
    if len({reading.frame for reading in unbeaten}) > 1:
        raise PointnudgeError(f"cannot tell which frame the model expects, so set --frame: {_accuracies(right)}")
    return unbeaten[0]


def _accuracies(right: dict[Reading, Tensor]) -> str:
    figures = ", ".join(f"{float(each.mean()):.0%} with {reading}" for reading, each in right.items())
    return f"on {len(next(iter(right.values())))} clouds, clean accuracy is {figures}"
