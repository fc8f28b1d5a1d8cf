"""Giving a model its clouds in the frame that it expects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from pointnudge.clouds import Clouds, in_unit_sphere
from pointnudge.data import Dataset, Source
from pointnudge.data.prepare import DEFAULT_POINTS
from pointnudge.data.source import Data
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import spread_over, spread_rows
from pointnudge.goal import Goal
from pointnudge.task import CLASSIFICATION, SEGMENTATION, task_of
from pointnudge.victims.victim import Victim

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
    victim = victim.undefended()
    if isinstance(data, Source):
        if victim.cloud_points and data.request.points is None:
            data = data.requesting(points=victim.cloud_points)
        return data if data.frame_is == "fixed" else _framed(victim, data, data.frame_is == "presumed")
    if data.origin is None or data.origin.frame_is == "fixed":
        return data
    with suppress(PointnudgeError):  # its files may be gone by now
        source = _framed(victim, data.origin, True)
        if source.entries is not data.origin.entries and _unchanged(data, data.origin.read()):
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


def _framed(victim: Victim, source: Source, stands: bool) -> Source:
    """`source` for an undefended victim. If its frame `stands`, it is left only for one that is clearly better."""
    whole = replace(source, entries=source.pool or source.entries, pool=())  # a small limit must not blur the evidence
    if victim.frame != "file" and _is_normalised(whole):
        return replace(source, frame_is="fixed", frame="unit")
    if victim.frame == source.frame:
        return replace(source, frame_is="fixed")
    first = whole.read([0])
    if victim.frame is not None and (first.labels is None or source.frame_is == "open"):
        how = "centred, y up and in the unit sphere" if victim.frame == "unit" else "in their files' own coordinates"
        return source.reframed(victim.frame).noting(f"{victim.name} takes clouds {how} (--frame {victim.frame}).")
    if first.labels is None:
        return replace(source, frame_is="fixed") if stands else _without_labels(victim, source, first)
    right = _measured(victim, whole, first.labels.ndim == 2)
    chosen = _best(right, Reading(victim.frame or source.frame) if stands else None)
    if stands and chosen == Reading(source.frame):
        return replace(source, frame_is="fixed")
    return source.reframed(*chosen).noting(f"Reading the clouds with {chosen}: {_accuracies(right)}.")


def _is_normalised(source: Source) -> bool:
    """Whether `source` is arrays that are in the unit sphere as stored. They stay as they are, bit for bit."""
    if (source.frame, source.frame_is) != ("file", "presumed"):
        return False
    sample = spread_over(source, 16)
    return in_unit_sphere(Clouds(sample.points, sample.lengths))


def _without_labels(victim: Victim, source: Source, first: Dataset) -> Source:
    if not _takes_scenes(victim, source.take([0]).reframed("unit").read(), first):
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


def _readings(source: Source, is_scene: bool) -> list[Reading]:
    """The plausible readings. Within a frame, the usual one comes first."""
    if source.frame_is == "presumed":  # arrays are never thinned, which could hide what an attack added
        return sorted([Reading("file"), Reading("unit")], key=lambda each: each.frame != source.frame)
    size = source.take(slice(4)).reframed("file").read().points.shape[1]
    whole = is_scene or source.request.points is not None
    plausible = {
        Reading("unit"): True,
        Reading("unit", up="y"): source.request.up is None and source.file_up != "y",  # normalised, but not turned
        Reading("file"): whole or size <= _MOST_POINTS,
        Reading("file", DEFAULT_POINTS): not whole and size > DEFAULT_POINTS,
    }
    return [reading for reading, holds in plausible.items() if holds]


def _measured(victim: Victim, source: Source, is_scene: bool) -> dict[Reading, Tensor]:
    """The accuracy on the same clouds in each reading that differs from the others, and that the model can take."""
    readings = _readings(source, is_scene)
    source = source.take(spread_rows(len(source), (SEGMENTATION if is_scene else CLASSIFICATION).sampled))
    right, seen, failures = {}, list[Tensor](), []
    for reading in readings:
        sample = (source if reading == Reading(source.frame) else source.reframed(*reading)).read()
        if not any(each.shape == sample.points.shape and each.allclose(sample.points, atol=0.02) for each in seen):
            seen.append(sample.points)
            try:
                right[reading] = _right(victim, sample)
            except PointnudgeError as error:  # such as a model that takes one number of points only
                failures.append(error)
    if not right:
        raise failures[0]
    return right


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
