"""The objects on which a detector is judged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from pointnudge import progress
from pointnudge.data import Dataset, Source
from pointnudge.data.classes import listed, positions
from pointnudge.data.selection import drawn
from pointnudge.data.source import Cloud, Data, Entry
from pointnudge.detection import DETECTION, OBJECT, has_objects, with_object
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import read
from pointnudge.victims.detector import Detector
from pointnudge.victims.victim import Victim

CONFIDENT = 0.7
OWN_DETECTIONS = (
    f"The scans have no labels, so the objects are the detector's own detections with a score of {CONFIDENT} or more. "
    "Clean recall says nothing, and some of them may not be real."
)


def examples_for(victim: Victim, data: Data, limit: int | None = None, seed: int = 0) -> Data:
    """For a detector, the objects of its classes in `data`, or its own detections if there are no labels.

    For other models, `data` itself. A `Source` is then drawn from, if there is a `limit`; only as many unlabelled
    scans are run as that takes.
    """
    if not isinstance(victim, Detector):
        if data.task == DETECTION:
            raise PointnudgeError("the data holds scans with boxes, which need a detector: pn.Detector(model)")
    elif has_objects(read(data, slice(1)).channels):
        data = _of_its_classes(victim, data)
    elif data.labels is None:
        data = _detected(victim, data, limit, seed)
    else:
        raise PointnudgeError("a detector needs scans with boxes or with no labels, and these clouds have classes")
    return drawn(data, limit, seed) if limit is not None and isinstance(data, Source) else data


def _of_its_classes(detector: Detector, data: Data) -> Data:
    assert data.labels is not None and data.classes is not None
    known = positions(data.classes, detector.object_classes)[data.labels.numpy()] >= 0
    if known.all():
        return data
    others = listed(data.classes[label] for label in data.labels[~known].unique().tolist())
    if not known.any():
        raise PointnudgeError(
            f"the detector's classes are {listed(detector.object_classes)}, but the objects are {others}: "
            "name the detector's as the data does, with classes"
        )
    note = f"Left out {(~known).sum():,} objects of classes that the detector does not report: {others}."
    return replace(data.take(known), notes=(*data.notes, note))


@dataclass(frozen=True, eq=False)
class _Found:
    """The `Fetch` of the detections in one unlabelled scan, which is read again when they are."""

    scan: Source | Dataset
    boxes: list[list[float]]
    names: list[str]

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        scan = read(self.scan, slice(1))
        for row in rows:
            points = with_object(scan.points[0].numpy(), self.boxes[row], self.names[row])
            yield Cloud(points, frame=scan.frames[0], notes=scan.notes, channels=scan.channels + OBJECT)


def _detected(detector: Detector, data: Data, limit: int | None, seed: int) -> Data:
    scans: Source | Dataset = data.reframed("file") if isinstance(data, Source) and data.frame != "file" else data
    if scans.frame != "file":
        raise PointnudgeError('a detector needs whole scans in metres: load them with frame="file"')
    entries: dict[int, list[Entry]] = {}
    classes, count = detector.object_classes, 0
    with progress.task("Detecting", len(scans)) as advance:
        for place in np.random.default_rng(seed).permutation(len(scans)).tolist():
            one = scans.take([place])
            found = cast(Detector, detector.undefended()).detect(read(one, slice(1)).points[0], seed=seed)
            found = found.chosen(found.scores >= CONFIDENT)
            fetch = _Found(one, found.boxes.tolist(), [detector.settings.classes[n] for n in found.labels.tolist()])
            entries[place] = [
                Entry(f"{one.names[0]}_{row}", fetch, row, classes.index(name))
                for row, name in enumerate(fetch.names)
                if name in classes
            ]
            count += len(entries[place])
            advance(1)
            if limit is not None and count >= limit:
                break
    if not count:
        raise PointnudgeError(
            f"the scans have no labels, and the detector finds nothing in them with a score of {CONFIDENT} or more; "
            "check that they are in metres, with the sensor at the origin and z up"
        )
    listing = [entry for place in sorted(entries) for entry in entries[place]]
    source = Source(listing, classes, up="z", file_up="z", task=DETECTION, notes=(OWN_DETECTIONS,))
    if len(entries) < len(scans):
        source = source.noting(f"Looked at {len(entries):,} of the {len(scans):,} scans, drawn at random.")
    return source if isinstance(data, Source) else source.read()
