"""A data set that is listed but not yet read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from pointnudge import progress
from pointnudge.clouds import unequal
from pointnudge.data import limits
from pointnudge.data.classes import check_labels, class_number
from pointnudge.data.cloud import Cloud as Cloud
from pointnudge.data.cloud import stacked
from pointnudge.data.dataset import Dataset, Indices, rows_of
from pointnudge.data.request import Request as Request
from pointnudge.errors import PointnudgeError
from pointnudge.task import IGNORED, Task

MOST_NOTES = 12


Fetch = Callable[[list[int]], Iterable[Cloud]]


@dataclass(frozen=True, eq=False)
class Reader:
    """A `Fetch` that follows its request, so that its clouds can be read in another frame."""

    request: Request

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        raise NotImplementedError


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
    """Clouds that are read on demand. `classes`, `up`, `notes`, `frame` and `task` are as in `Dataset`.

    Attributes:
        frame_is: "fixed" by the user or the release; "presumed" until a model does better in the other frame;
            or "open", where nothing speaks for either.
        file_up: the up axis in the files' own coordinates.
        request: the settings that it was opened with.
        pool: the entries that a `limit` drew these from.
        classes_assumed: whether the class names are a convention's, and not stored with the data.
        has_splits: False where the same clouds stand in for every split.
    """

    entries: Sequence[Entry]
    classes: tuple[str, ...] | None = None
    up: str = "y"
    notes: tuple[str, ...] = ()
    frame: str = "file"
    task: Task | None = None
    frame_is: Literal["fixed", "presumed", "open"] = "fixed"
    file_up: str = "y"
    request: Request = field(default_factory=Request)
    pool: Sequence[Entry] = ()
    classes_assumed: bool = False
    has_splits: bool = True

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        classes = self.classes and len(self.classes)
        return f"Source(clouds={len(self)}, {classes=}, up={self.up!r}, frame={self.frame!r})"

    @property
    def names(self) -> tuple[str, ...]:
        """One name per cloud."""
        return tuple(entry.name for entry in self.entries)

    @property
    def labels(self) -> torch.Tensor | None:
        """Each cloud's class, without reading it; None for segmentation and unlabelled data."""
        return _numbers([entry.label for entry in self.entries])

    def noting(self, *notes: str) -> Source:
        """The same clouds with more to tell the user."""
        return replace(self, notes=(*self.notes, *notes))

    def take(self, indices: Indices) -> Source:
        """The clouds at `indices`, in that order, still unread."""
        return replace(self, entries=[self.entries[row] for row in rows_of(indices, len(self))], pool=())

    def reframed(self, frame: str, points: int | None = None, up: str | None = None) -> Source:
        """The same clouds as `open_data` would list them with these settings."""
        source = self.requesting(frame=frame, points=points, up=up)
        return replace(source, up="y" if frame == "unit" else up or self.file_up, frame=frame, frame_is="fixed")

    def requesting(self, **settings: Any) -> Source:
        """The same entries, read with those of the `settings` of `Request` that are not None."""
        changes = {name: value for name, value in settings.items() if value is not None}

        @cache
        def following(fetch: Fetch) -> Fetch:
            return replace(fetch, request=replace(fetch.request, **changes)) if isinstance(fetch, Reader) else fetch

        entries, pool = (
            [replace(one, fetch=following(one.fetch)) for one in each] for each in (self.entries, self.pool)
        )
        return replace(self, entries=entries, pool=pool, request=replace(self.request, **changes))

    def read(self, indices: Indices = slice(None)) -> Dataset:
        """The clouds at `indices`, in that order."""
        entries = self.take(indices).entries
        clouds = _fetched(entries)
        points, channels = stacked(clouds)
        notes = list(self.notes)
        if len({(cloud.points.shape[1], cloud.channels) for cloud in clouds}) > 1 and points.shape[2] > 3:
            notes.append("The clouds differ in their channels after xyz; missing ones are zeros.")
        notes += [note for note, _ in Counter(note for each in clouds for note in each.notes).most_common()]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES:,} more notes are left out."]
        per_point = self._point_labels(clouds, points.shape[1])
        return Dataset(
            points=torch.from_numpy(points),
            labels=_numbers([each.label for each in entries]) if per_point is None else per_point,
            classes=self.classes,
            lengths=unequal(torch.tensor([len(cloud.points) for cloud in clouds], dtype=torch.int64)),
            names=tuple(entry.name for entry in entries),
            targets=_numbers([entry.target for entry in entries]),
            frames=np.array([cloud.frame for cloud in clouds], dtype=np.float64).reshape(-1, 4, 4),
            up=next((cloud.up for cloud in clouds if cloud.up), self.up),
            notes=tuple(notes),
            channels=channels,
            task=self.task,
            frame="" if (self.frame, self.frame_is) == ("file", "presumed") else self.frame,
            digests=tuple(cloud.digest for cloud in clouds),
        )

    def _point_labels(self, clouds: list[Cloud], size: int) -> torch.Tensor | None:
        """The clouds' labels per point, padded, with `IGNORED` for those that the request leaves out."""
        labelled = [cloud.labels for cloud in clouds if cloud.labels is not None]
        if not labelled:
            if self.request.ignore_label and clouds:
                raise PointnudgeError("a label can be ignored only where the data has one per point")
            return None
        if len(labelled) < len(clouds):
            raise PointnudgeError("some of the clouds have a label per point and some do not")
        ignored = [class_number(name, self.classes) for name in self.request.ignore_label]
        labels = np.zeros((len(clouds), size), np.int64)
        for padded, own in zip(labels, labelled, strict=True):
            padded[: len(own)] = np.where(np.isin(own, ignored) | (own < 0), IGNORED, own)
        return torch.from_numpy(check_labels(labels, self.classes, per_point=True))


def joined(sources: Sequence[Source], folder: Path) -> Source:
    """The clouds of the files of `folder`, one after another."""
    if len({(source.classes, source.task, source.labels is None) for source in sources}) > 1:
        raise PointnudgeError(f"{folder}: its files differ in their classes or labels; name one of them")
    if len({source.up for source in sources}) > 1:
        raise PointnudgeError(f"{folder}: its files differ in their up axis; name one of them, or set --up")
    entries = [entry for source in sources for entry in source.entries]
    notes = dict.fromkeys(note for source in sources for note in source.notes)
    return replace(sources[0], entries=entries, notes=tuple(notes))


def _numbers(values: list[int | None]) -> torch.Tensor | None:
    return None if not values or None in values else torch.tensor(values, dtype=torch.int64)


def _fetched(entries: Sequence[Entry]) -> list[Cloud]:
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


Data = TypeVar("Data", Dataset, Source, Dataset | Source)  # for a function that returns the kind that it is given
