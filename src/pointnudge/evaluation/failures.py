"""Each cloud's fate, and the smallest attacks that fool it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointnudge.clouds import padded, valid_mask
from pointnudge.detection import has_objects, object_of, scan_of
from pointnudge.evaluation.changes import Change
from pointnudge.evaluation.rows import Row
from pointnudge.files import replacing
from pointnudge.result import Result
from pointnudge.task import task_of

# "wrong" is for a file that does not say whether the model was right before the attack.
Outcome = Literal["fooled", "wrong", "wrong already", "withstood"]
_ORDER: tuple[Outcome, ...] = ("fooled", "wrong", "wrong already", "withstood")
_SCENE = 4.0  # metres of a scan that are shown around an object
FOOLING_LOSS = 0.1  # a segmenter counts as fooled once it has lost this share of the points that it had right


@dataclass(frozen=True)
class Judged:
    """An attack's clouds, with one model's predictions on them and, if they are known, on the clean ones."""

    result: Result
    after: Tensor
    before: Tensor | None

    def _accuracies(self, predictions: Tensor) -> list[float]:
        labels = self.result.labels
        counted = task_of(labels).counted(labels, self.result.clean_clouds).reshape(len(labels), -1)
        if labels.ndim > 1:
            predictions = padded(predictions[:, : labels.shape[1]], labels.shape[1])
        right = (predictions == labels).reshape(len(labels), -1) & counted
        return (right.sum(1) / counted.sum(1).clamp(min=1)).tolist()

    @cached_property
    def accuracies(self) -> list[float]:
        return self._accuracies(self.after)

    @cached_property
    def clean_accuracies(self) -> list[float] | None:
        return None if self.before is None else self._accuracies(self.before)

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """How many points each cloud has before and after."""
        before, after = (valid_mask(each).sum(1).tolist() for each in (self.result.clean_clouds, self.result.clouds))
        return list(zip(before, after, strict=True))


@dataclass(frozen=True)
class Attempt:
    """One row's attack on one cloud."""

    row: int  # in the run's results
    judged: Judged
    position: int  # in `judged`
    seen: Change | None = None  # for a row without an attack: what a defence made of the cloud

    @property
    def accuracy(self) -> float:
        """0 or 1, or for a segmenter the share of the points."""
        return self.judged.accuracies[self.position]

    @property
    def changed(self) -> int:
        return int(self.judged.result.changed[self.position])

    @property
    def clean_accuracy(self) -> float | None:
        if self.judged.clean_accuracies is None:
            return None if self.changed else self.accuracy
        return self.judged.clean_accuracies[self.position]

    @property
    def outcome(self) -> Outcome:
        before = self.clean_accuracy
        if before == 0:
            return "wrong already"
        if self.accuracy > (1 - FOOLING_LOSS) * (before or 1):
            return "withstood"
        return "wrong" if before is None else "fooled"

    @property
    def box(self) -> Tensor | None:
        """For a detector, the object's labelled box."""
        result = self.judged.result
        return object_of(result.clean[self.position, :1])[0] if has_objects(result.channels) else None

    def change(self) -> Change:
        if self.seen is not None:
            return self.seen
        result, position = self.judged.result, self.position
        if (box := self.box) is not None:
            return Change.around(*result.pair(position), box[:3], float(box[3:6].norm()) / 2 + _SCENE)
        change = Change.between(*result.pair(position))
        if result.labels.ndim == 1:
            return change
        count = len(change.clean)
        labels = {"truth": result.labels[position, :count]}
        labels |= {} if self.judged.before is None else {"before": self.judged.before[position, :count]}
        after = self.judged.after[position]
        after = after[: len(change.points)] if len(change.points) <= min(len(after), count) else after[change.sources]
        return replace(change, clean_labels=labels, labels={"after": after})

    def save(self, path: Path) -> None:
        """Write the changed cloud: as .npy exactly as the model saw it, or as .ply in its file's own coordinates."""
        if path.suffix.lower() == ".ply":
            return self.judged.result.write_ply(path, self.position)
        points = self.judged.result.pair(self.position)[1]
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, (points if self.box is None else scan_of(points)).numpy())


class Fate(NamedTuple):
    """One cloud of a run or a file."""

    number: int  # counted from 0, through all of a run's data
    attempts: list[Attempt]  # never empty; the smallest that fools the cloud comes first

    @property
    def outcome(self) -> Outcome:
        return self.attempts[0].outcome


def smallest_first(attempts: list[Attempt], rows: Mapping[int, Row], levels: list[str]) -> list[Attempt]:
    """The attempts on one cloud that are worth showing.

    Those that fool it come first: by budget level, then by the number of points changed, then by L2 size. Of an
    audit's, only each threat's smallest is kept. If none fools it, the first is kept, to show the cloud by.
    A segmenter is fooled by degrees, so all of its attempts are kept.
    """

    def size(attempt: Attempt) -> tuple[int, int, int, float]:
        level = rows[attempt.row].get("level")
        l2 = float(f"{attempt.judged.result.l2[attempt.position]:.3g}")  # rounding errors must not break a tie
        return _ORDER.index(attempt.outcome), levels.index(level) if level in levels else -1, attempt.changed, l2

    ordered = sorted(attempts, key=size)
    if ordered[0].judged.result.labels.ndim > 1:
        return ordered
    smallest: dict[str | int, Attempt] = {}
    for attempt in ordered:
        if attempt.outcome in ("fooled", "wrong") or attempt.seen is not None:
            smallest.setdefault(rows[attempt.row].get("threat", attempt.row), attempt)
    return list(smallest.values()) or ordered[:1]


def fates_in(result: Result, numbers: range) -> Iterator[Fate]:
    """The clouds of one attack's result."""
    judged = Judged(result, result.predictions, result.clean_predictions)
    return (Fate(number, [Attempt(0, judged, number)]) for number in numbers)


def seen_change(row: Row, number: int) -> Change | None:
    """What the defences of a row without an attack made of its `number`th cloud, if the row kept that."""
    if row["attack"] != "none" or row["defense"] == "none" or number >= len(row["examples"]):
        return None
    before, after = (torch.tensor(row["examples"][number][side]["xyz"]).T for side in ("before", "after"))
    return replace(Change.between(before, after), whole=False)
