"""Single-shape files, alone or in folders that name their class and split."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pointnudge.data.blame import reading
from pointnudge.data.formats import UP_AXES, read_shape
from pointnudge.data.layouts.listing import SPLITS, choose_splits, read_list
from pointnudge.data.prepare import prepare
from pointnudge.data.source import Cloud, Entry, Request, Source


@dataclass(frozen=True, eq=False)
class ShapeFile:
    """Reads one single-shape file. `resampled` marks ModelNet's text release: y up, best rows first."""

    path: Path
    request: Request
    resampled: bool = False

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        path, request = self.path, self.request
        up = request.up or ("y" if self.resampled else UP_AXES[path.suffix.lower()])
        with reading(path):
            shape = read_shape(path)
            yield prepare(
                shape, path.name, count=request.points, up=up, seed=request.seed, first=self.resampled
            )


def open_resampled(folder: Path, release: str, request: Request) -> Source:
    """The `modelnet40_normal_resampled` layout, whose list files start with `release`."""
    classes = read_list(folder / f"{release}_shape_names.txt")
    lists = {split: path for split in SPLITS if (path := folder / f"{release}_{split}.txt").is_file()}
    splits, notes = choose_splits(lists, request.split)
    entries = []
    for name in (name for split, path in lists.items() if split in splits for name in read_list(path)):
        kind = name.rpartition("_")[0]
        fetch = ShapeFile(folder / kind / f"{name}.txt", request, resampled=True)
        entries.append(Entry(name, fetch, label=classes.index(kind)))
    return Source(entries, classes, notes=notes)
