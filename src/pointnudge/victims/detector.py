"""A LiDAR detector under test."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from pointnudge.boxes import Detections
from pointnudge.clouds import as_tensor, checked
from pointnudge.data.classes import positions
from pointnudge.data.selection import class_names
from pointnudge.detection import DETECTION, MISSED, object_of, place_of
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.hashing import fingerprint
from pointnudge.victims.detector_outputs import Origin
from pointnudge.victims.fingerprints import model_fingerprint
from pointnudge.victims.generators import Generators
from pointnudge.victims.object_scores import Aim, Matching, ObjectScores
from pointnudge.victims.victim import Victim

_SETTINGS = ("iou", "threshold", "channels", "origin", "context")


class Detector(Victim):
    """Any module or function from one scan (N, C) to boxes (M, 7), scores (M,) and labels (M,).

    The scan is in metres, with the sensor at the origin and z up. A box is its centre, length, width, height and
    yaw. The three may come as a tuple, or under those keys, OpenPCDet's or MMDetection3D's.

    Args:
        classes: the name of each label, by default the model's `class_names`. Without names, it must give one
            label only, which is taken to be "Car".
        iou: the 3-D overlap at which a detection of an object's class finds it.
        threshold: the least score of a detection that counts.
        channels: how many of the scan's channels it takes.
        origin: "bottom" if a box's z is that of its floor. MMDetection3D's keys imply that.
        context: a search gives it only the points within this distance of the object, which is faster.
            Verdicts are always on the whole scan.
        passes, device, name: as for `Victim`.

    Example:
        >>> detector = Detector(lambda scan: ([[10, 0, -1, 4, 1.6, 1.5, 0]], [0.9], [0]))
        >>> detector.detect(torch.rand(100, 4)).scores
        tensor([0.9000])
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        classes: str | Sequence[str] | None = None,
        iou: float = 0.5,
        threshold: float = 0.25,
        channels: int | None = None,
        origin: Origin | None = None,
        context: float | None = None,
        passes: int = 5,
        device: str | torch.device | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(model) or isinstance(model, Victim):
            raise PointnudgeError(f"a detector must be a torch.nn.Module or a function, not {type(model).__name__}")
        declared = getattr(model, "class_names", None) or (getattr(model, "dataset_meta", None) or {}).get("classes")
        names = class_names(classes or declared or ()) or None
        matching = Matching(names, iou, threshold, channels, origin, context)
        weight = next(model.parameters(), None) if isinstance(model, nn.Module) else None
        scores = ObjectScores(model, matching, matching.classes, device=None if weight is None else weight.device)
        name = name or str(getattr(model, "__name__", type(model).__name__))
        super().__init__(scores, classes=(*matching.classes, MISSED), passes=passes, device=device, name=name)
        self.task, self.frame, self.up = DETECTION, "file", "z"

    @property
    def _scores(self) -> ObjectScores:
        assert isinstance(self.model, ObjectScores)
        return self.model

    @property
    def detector(self) -> Callable[..., Any]:
        """The module or function that it was made from."""
        return self._scores.detector

    @property
    def settings(self) -> Matching:
        return self._scores.matching

    @property
    def object_classes(self) -> tuple[str, ...]:
        """The classes of the objects that it is judged on."""
        return self._scores.classes

    @property
    def allows_low_precision(self) -> bool:
        return getattr(self.detector, "allows_low_precision", False)

    def _scoring(self, **changes: Any) -> Self:
        scores, other = copy.copy(self._scores), copy.copy(self)
        vars(scores).update(changes)
        other.adapter, other.classes = replace(self.adapter, model=scores), (*scores.classes, MISSED)
        return other

    def matching(self, **settings: Any) -> Self:
        """This detector with another `iou`, `threshold`, `channels`, `origin` or `context`."""
        for name in settings.keys() - set(_SETTINGS):
            raise unknown("detector setting", name, _SETTINGS)
        return self._scoring(matching=replace(self.settings, **settings))

    def searching(self, aim: Aim) -> Self:
        """This detector as a search with that `aim` runs it: on an object's surroundings alone, where it can."""
        return self._scoring(aim=aim)

    def restricted(self, classes: str | Sequence[str]) -> Self:
        """This detector, judged on objects of some of its classes only. If its labels had no names, these are they."""
        names = tuple(name for name in class_names(classes) if name != MISSED)
        if self.settings.names is None:
            return self._scoring(matching=replace(self.settings, names=names), classes=names)
        places = positions(names, self.settings.names).tolist()
        if -1 in places:
            raise unknown("class", names[places.index(-1)], self.settings.names)
        return self._scoring(classes=tuple(self.settings.names[place] for place in places))

    def label_of(self, example: Tensor) -> int:
        """The place in `classes` of an example's object."""
        return place_of(object_of(example)[1], self.object_classes)

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), model_fingerprint(self.detector), repr(self.settings), self.classes)

    @torch.no_grad()
    def detect(self, scan: Any, *, seed: int = 0) -> Detections:
        """The detections in one scan (N, C), behind any defences. Labels are places in `settings.classes`."""
        points = as_tensor(scan)
        if points.ndim != 2 or points.shape[1] < 3 or not len(points):
            raise PointnudgeError(f"a scan must be (points ≥ 1, channels ≥ 3), not {tuple(points.shape)}")
        if not points.isfinite().all():
            raise PointnudgeError("the scan has values that are NaN or infinite")
        clouds = checked(points[None].to(self.device))
        for defense in self.defenses:
            clouds = defense(*clouds, seed=seed)
        generators = Generators(self.detector)
        with self.running(), generators.restored(self.device):
            generators.seed(seed, self.device)
            found = self.adapter.surroundings.run(lambda: self._scores.detect(clouds.points[0]), self.device)
        return Detections(*(each.to(points.device) for each in found.chosen(found.scores >= self.settings.threshold)))
