"""ShapeNetPart in folders: a text file per object, listed by split. Its h5 files are read as other arrays are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointnudge.channels import NORMALS, XYZ
from pointnudge.data.classes import SHAPENET_CATEGORIES, positions
from pointnudge.data.errors import reading
from pointnudge.data.formats.lines import NumberTable, numbered
from pointnudge.data.layouts.array_reader import with_category
from pointnudge.data.layouts.listing import choose_splits, read_list
from pointnudge.data.prepare import Shape, in_file_frame, in_unit_frame, sampled
from pointnudge.data.request import SPLITS, Request
from pointnudge.data.source import Cloud, Entry, Reader, Source
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.task import PartSegmentation

CATEGORY_LIST = "synsetoffset2category.txt"
_PART_COUNTS = (4, 2, 2, 4, 4, 3, 3, 2, 4, 2, 6, 2, 3, 3, 3, 3)  # of each category; the 50 parts are numbered in turn
SHAPENET_PARTS = PartSegmentation(parts=tuple(kind for kind, count in enumerate(_PART_COUNTS) for _ in range(count)))
_POINTS = 2048  # the protocol's


@dataclass(frozen=True, eq=False)
class _Object(Reader):
    path: Path  # without a suffix
    category: int

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        request, text = self.request, self.path.with_name(f"{self.path.name}.txt")
        with reading(self.path):
            shape = self._with_normals(text) if text.is_file() else self._without_normals()
            shape = sampled(shape, self.path.name, request.points or _POINTS, request.seed)
            framed = in_file_frame if request.frame == "file" else in_unit_frame
            cloud = framed(with_category(shape, self.category), request.up or "y")
        yield cloud

    def _with_normals(self, path: Path) -> Shape:
        rows = _table(path, 7)
        return Shape(rows[:, :6], channels=XYZ + NORMALS, labels=rows[:, 6])

    def _without_normals(self) -> Shape:
        """The first release has a file of labels, which number each category's parts from 1."""
        folder, name = self.path.parent, self.path.name
        points, labels = (
            _table(folder / "points" / f"{name}.pts", 3),
            _table(folder / "points_label" / f"{name}.seg", 1),
        )
        if len(points) != len(labels):
            raise PointnudgeError(f"has {len(labels):,} labels for {len(points):,} points")
        return Shape(points, channels=XYZ, labels=labels[:, 0] - 1 + sum(_PART_COUNTS[: self.category]))


def _table(path: Path, width: int) -> np.ndarray:
    with reading(path):
        return NumberTable(width, range(width)).read(numbered(path))


def open_shapenet_part(folder: Path, request: Request) -> Source:
    """Each object's category is its last channel, numbered among all 16 whichever of them the folder holds."""
    with reading(folder / CATEGORY_LIST):
        names = {synset: name for name, synset in map(str.split, read_list(folder / CATEGORY_LIST))}
    categories = dict(zip(names, positions(list(names.values()), SHAPENET_CATEGORIES).tolist(), strict=True))
    lists = {split: folder / "train_test_split" / f"shuffled_{split}_file_list.json" for split in SPLITS}
    if not (lists := {split: path for split, path in lists.items() if path.is_file()}):
        raise PointnudgeError(f"{folder}: lacks ShapeNetPart's lists of splits, in train_test_split")
    splits, notes = choose_splits(lists, request.split)
    entries = []
    for listing in (path for split, path in lists.items() if split in splits):
        with reading(listing):
            for synset, name in sorted(each.split("/")[-2:] for each in json.loads(listing.read_bytes())):
                if synset not in names:  # the list of categories is commonly shortened to choose among them
                    continue
                if categories[synset] < 0:
                    raise unknown("category", names[synset], SHAPENET_CATEGORIES)
                entries.append(
                    Entry(f"{names[synset]}/{name}", _Object(request, folder / synset / name, categories[synset]))
                )
    return Source(entries, notes=notes, frame=request.frame or "unit", task=SHAPENET_PARTS, frame_is="presumed")
