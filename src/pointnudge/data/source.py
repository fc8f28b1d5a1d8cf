"""A data set that is listed but not yet read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from pointnudge import progress
from pointnudge.clouds import unequal
from pointnudge.data import limits
from pointnudge.data.dataset import Dataset, Indices, rows_of
from pointnudge.errors import PointnudgeError

MOST_NOTES = 12


@dataclass(frozen=True)
class Request:
    """The settings of `open_data` that a layout needs."""

    split: str | None = None
    seed: int = 0
    points: int | None = None
    up: str | None = None
    area: int | None = None
    by_room: bool = False
    clean: bool = False


@dataclass(frozen=True)
class Cloud:
    """One finished cloud: (N, C) points and, for segmentation, (N,) labels."""

    points: np.ndarray
    labels: np.ndarray | None = None
    frame: np.ndarray = field(default_factory=lambda: np.eye(4))
    notes: tuple[str, ...] = ()


Fetch = Callable[[list[int]], Iterable[Cloud]]


@dataclass(frozen=True, slots=True)
class Entry:
    """Where one cloud is: `fetch` yields the clouds at the ascending rows it is given, and this is `row`."""

    name: str
    fetch: Fetch
    row: int = 0
    label: int | None = None
    target: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Clouds that are read on demand. `classes`, `up` and `notes` are as in `Dataset`."""

    entries: Sequence[Entry]
    classes: tuple[str, ...] | None = None
    up: str = "y"
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"Source(clouds={len(self)}, classes={self.classes and len(self.classes)}, up={self.up!r})"

    @property
    def names(self) -> tuple[str, ...]:
        """One name per cloud."""
        return tuple(entry.name for entry in self.entries)

    @property
    def labels(self) -> torch.Tensor | None:
        """Each cloud's class, without reading it; None for segmentation and unlabelled data."""
        return _numbers([entry.label for entry in self.entries])

    def noting(self, *notes: str) -> "Source":
        """The same clouds with more to tell the user."""
        return replace(self, notes=(*self.notes, *notes))

    def read(self, indices: Indices = slice(None)) -> Dataset:
        """The clouds at `indices`, in that order."""
        entries = [self.entries[row] for row in rows_of(indices, len(self))]
        clouds = _fetched(entries)
        lengths = [len(cloud.points) for cloud in clouds]
        widths = {cloud.points.shape[1] for cloud in clouds}
        shape = (len(clouds), max(lengths, default=0), max(widths, default=3))
        points = np.zeros(shape, np.float32)
        segmented = any(cloud.labels is not None for cloud in clouds)
        if segmented and any(cloud.labels is None for cloud in clouds):
            raise PointnudgeError("some of the clouds have a label per point and some do not")
        per_point = np.zeros(shape[:2] if segmented else 0, np.int64)
        for row, cloud in enumerate(clouds):
            points[row, : lengths[row], : cloud.points.shape[1]] = cloud.points
            if cloud.labels is not None:
                per_point[row, : lengths[row]] = cloud.labels
        notes = list(self.notes)
        if len(widths) > 1:
            notes.append("The clouds differ in their channels after xyz; missing ones are zeros.")
        notes += [note for note, _ in Counter(note for each in clouds for note in each.notes).most_common()]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES:,} more notes are left out."]
        return Dataset(
            points=torch.from_numpy(points),
            labels=torch.from_numpy(per_point) if segmented else _numbers([each.label for each in entries]),
            classes=self.classes,
            lengths=unequal(torch.tensor(lengths, dtype=torch.int64)),
            names=tuple(entry.name for entry in entries),
            targets=_numbers([entry.target for entry in entries]),
            frames=np.array([cloud.frame for cloud in clouds], dtype=np.float64).reshape(-1, 4, 4),
            up=self.up,
            notes=tuple(notes),
        )


def joined(sources: Sequence[Source], folder: Path) -> Source:
    """The clouds of the files of `folder`, one after another."""
    if len({(source.classes, source.up, source.labels is None) for source in sources}) > 1:
        raise PointnudgeError(f"{folder}: its files differ in classes, labels or up axis; name one of them")
    entries = [entry for source in sources for entry in source.entries]
    notes = dict.fromkeys(note for source in sources for note in source.notes)
    return replace(sources[0], entries=entries, notes=tuple(notes))


def _numbers(values: list[int | None]) -> torch.Tensor | None:
    return None if not values or None in values else torch.tensor(values, dtype=torch.int64)


def _fetched(entries: list[Entry]) -> list[Cloud]:
    """The entries' clouds, with one visit to each file."""
    wanted: dict[Fetch, set[int]] = defaultdict(set)
    for entry in entries:
        wanted[entry.fetch].add(entry.row)
    clouds = {}
    with progress.task("Reading clouds", sum(map(len, wanted.values()))) as advance:
        for fetch, rows in wanted.items():
            for row, cloud in zip(sorted(rows), fetch(sorted(rows)), strict=True):
                limits.check_batch((len(entries), *cloud.points.shape))
                clouds[fetch, row] = cloud
                advance(1)
    return [clouds[entry.fetch, entry.row] for entry in entries]
