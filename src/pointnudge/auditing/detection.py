"""What the audit of a detector adds: a check before it, and afterwards recall by distance and the hidden objects."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnudge.boxes import overlaps
from pointnudge.data import Dataset, Source
from pointnudge.data.layouts.lidar import plain_files
from pointnudge.detection import DETECTION, object_of, own_points, scan_of
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import labelled_for, read
from pointnudge.evaluation.objects import OWN_DETECTIONS
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Row, StoredRate, grouped
from pointnudge.evaluation.totals import stored
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import AttackStep, Study
from pointnudge.experiments.summary import stored_results
from pointnudge.files import write_output
from pointnudge.metrics import Rate
from pointnudge.result import Result
from pointnudge.victims.detector import Detector

Record = dict[str, Any]

FOLDER = "hidden-scans"
_BANDS = {"0–20 m": (0, 20), "20–40 m": (20, 40), "over 40 m": (40, math.inf)}
_NEARBY = 8.0  # metres from an object, within which detections are recorded
_NOT_ATTACKS = ("clean", "noise", "corruptions")


def found_objects(detector: Detector, data: Dataset | Source) -> Dataset:
    """A few objects that the detector finds, for the checks. If it finds none, an audit would mean nothing."""
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[: DETECTION.audited].tolist()
    rows: list[int] = []
    for row in order:
        one = labelled_for(detector, read(data, [row]), 0)
        if (answer := detector.undefended().predict(one.points)) < 0:
            raise PointnudgeError(f"the detector's boxes or scores are NaN or infinite on the scan of {one.names[0]}")
        rows += [row] if answer == one.labels else []
        if len(rows) == DETECTION.sampled:
            break
    if not rows:
        raise PointnudgeError(
            f"an audit would mean nothing: the detector finds none of {len(order)} objects at IoU "
            f"{detector.settings.iou:g}; check the order of its classes, and that a box is its centre, length, "
            'width, height and yaw in the scan\'s frame (origin="bottom" if z is that of its floor)'
        )
    return labelled_for(detector, read(data, rows), 0)


def detection_findings(study: Study, store: Store, results: Results) -> Record:
    """Each object with the attacks that hide it, and recall by distance. It saves a scan of each hidden object."""
    detector = study.victim(study.rows[0].judging)
    assert isinstance(detector, Detector)
    survey = _Survey(study, store, detector, results.rows[0])
    attacked = [(plan.judging.attacking, row) for plan, row in zip(study.rows, results.rows, strict=True)]
    attacked = [(step, row) for step, row in attacked if row["threat"] not in _NOT_ATTACKS]
    for step, row in attacked:
        survey.add(step, row)
    rows = [row for _, row in attacked]
    levels = list(dict.fromkeys(row["level"] for row in rows))
    return {
        "iou": detector.settings.iou,
        "threshold": detector.settings.threshold,
        "labelled": OWN_DETECTIONS not in study.data.notes,
        "by_distance": list(_by_distance(survey.objects, results.rows[0], rows, levels)),
        "objects": survey.objects,
        "hidden": survey.save_mildest(levels),
    }


class _Survey:
    """The audited objects, with the first attack of each threat that hid them."""

    def __init__(self, study: Study, store: Store, detector: Detector, clean: Row) -> None:
        self._study, self._store, self._detector = study, store, detector
        self._steps: dict[tuple[int, str], AttackStep] = {}
        self.objects: list[Record] = []
        for place, result, row in self._stored(study.clean, range(len(study.data))):
            example = result.pair(row)[0]
            box = object_of(example)[0]
            self.objects.append(
                {
                    "name": (result.names or ())[row],
                    "class": detector.object_classes[int(result.labels[row])],
                    "distance": round(float(box[:2].norm()), 2),
                    "points": int(own_points(example).sum()),
                    "box": _rounded(box),
                    "boxes": self._nearby(example),
                    "found": bool(clean["per_cloud"]["right"][place]),
                    "hidden_by": {},
                }
            )

    def _stored(self, step: AttackStep, places: Sequence[int]) -> Iterator[tuple[int, Result, int]]:
        """For the objects at `places`: each place, the step's result on its shard, and its row there."""
        first = 0
        for result in stored_results(self._study, self._store, step) if places else ():
            yield from ((first + row, result, row) for row in range(len(result)) if first + row in places)
            first += len(result)

    def _nearby(self, example: Tensor) -> list[Record]:
        box = object_of(example)[0]
        found = self._detector.detect(scan_of(example), seed=self._study.seed)
        found = found.chosen(((found.boxes[:, :2] - box[:2]).norm(dim=1) <= _NEARBY) & found.boxes.isfinite().all(1))
        names = self._detector.settings.classes
        return [
            {"box": _rounded(each), "score": _rounded(score), "class": names[label], "iou": _rounded(overlap)}
            for each, score, label, overlap in zip(*found, overlaps(found.boxes, box), strict=True)
        ]

    def add(self, step: AttackStep, judged: Row) -> None:
        right, answers, threat = judged["per_cloud"]["right"], judged["per_cloud"]["prediction"] or [], judged["threat"]
        fallen = [
            place
            for place, each in enumerate(self.objects)
            if each["found"] and not right[place] and answers[place] >= 0 and threat not in each["hidden_by"]
        ]
        for place, result, row in self._stored(step, fallen):
            boxes, own = self._nearby(result.pair(row)[1]), self.objects[place]
            self._steps[place, threat] = step
            own["hidden_by"][threat] = {
                "level": judged["level"],
                "budget": judged["budget"],
                "changed": int(result.changed[row]),
                "max_shift": _rounded(result.max_shift[row]),
                "misplaced": any(each["iou"] > 0 and each["class"] == own["class"] for each in boxes),
                "boxes": boxes,
            }

    def save_mildest(self, levels: list[str]) -> list[Record]:
        """For each hidden object, save the scan of the attack that has the lowest level, then the fewest points."""
        mildest: dict[int, Record] = {}
        for place, each in enumerate(self.objects):
            facts = {name: each[name] for name in ("name", "class", "distance", "box")}
            attacks = [facts | {"threat": threat} | attack for threat, attack in each["hidden_by"].items()]
            if attacks:
                mildest[place] = min(attacks, key=lambda attack: (levels.index(attack["level"]), attack["changed"]))
        steps = {place: self._steps[place, attack["threat"]] for place, attack in mildest.items()}
        keys = {place: self._study.key(step) for place, step in steps.items()}
        for key, step in dict(zip(keys.values(), steps.values(), strict=True)).items():
            for place, result, row in self._stored(step, [place for place in keys if keys[place] == key]):
                mildest[place]["file"] = self._save(result.pair(row)[1], place)
        return list(mildest.values())

    def _save(self, example: Tensor, place: int) -> str:
        own, folder = self.objects[place], self._store.folder
        stem = re.sub(r"[^\w-]", "_", own["name"])[:100]
        stem = f"{stem}-{place}" if stem != own["name"] else stem
        files = plain_files(stem, scan_of(example).numpy(), object_of(example)[0].tolist(), own["class"])
        scan, _ = (write_output(folder, f"{FOLDER}/{name}", content) for name, content in files.items())
        return scan.relative_to(folder).as_posix()


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=3).tolist()


def _by_distance(objects: list[Record], clean: Row, attacked: list[Row], levels: list[str]) -> Iterator[Record]:
    """Recall in each band of distance: clean, in the worst case up to each level, and under each threat."""
    distances = np.array([each["distance"] for each in objects])

    def recall(rows: list[Row], among: np.ndarray) -> StoredRate:
        right = np.min([row["per_cloud"]["right"] for row in (clean, *rows)], axis=0)
        return stored(Rate.over(right[among], None, DETECTION.unit))

    up_to = {level: [row for row in attacked if row["level"] in levels[: n + 1]] for n, level in enumerate(levels)}
    for name, (near, far) in _BANDS.items():
        if (among := (near <= distances) & (distances < far)).any():
            yield {
                "name": name,
                "objects": int(among.sum()),
                "clean": recall([], among),
                "levels": {level: recall(rows, among) for level, rows in up_to.items()},
                "threats": {threat: recall(rows, among) for (threat,), rows in grouped(attacked, ["threat"]).items()},
            }
