"""Folders of LiDAR scans with boxes: KITTI's object layout, and OpenPCDet's plain one (points/ and labels/).

Each labelled object is one cloud, as `pointnudge.detection` describes. Without labels, each scan is one.
"""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pointnudge.channels import INTENSITY, UNNAMED, XYZ
from pointnudge.data import limits
from pointnudge.data.errors import reading
from pointnudge.data.formats import read_shape
from pointnudge.data.layouts import kitti
from pointnudge.data.layouts.kitti import Calibration, Labelled
from pointnudge.data.layouts.listing import SPLITS, children, choose_splits, read_list
from pointnudge.data.prepare import Shape, sampled
from pointnudge.data.source import Cloud, Entry, Request, Source
from pointnudge.detection import DETECTION, OBJECT, with_object
from pointnudge.errors import PointnudgeError

POINTS, LABELS = "points", "labels"  # the plain layout's folders


@dataclass(frozen=True)
class _Scan:
    """One frame's files. Calling it yields the clouds of some of its objects, as `Entry.fetch` does."""

    path: Path
    request: Request

    @property
    def is_kitti(self) -> bool:
        return self.path.parent.name != POINTS

    def beside(self, folder: str, suffix: str = ".txt") -> Path:
        return self.path.parent.with_name(folder) / (self.path.stem + suffix)

    @property
    def label_file(self) -> Path:
        return self.beside("label_2" if self.is_kitti else LABELS)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.read(self.beside("calib"))

    @cached_property
    def objects(self) -> dict[int, Labelled]:
        """By their line in the label file, from 0."""
        if not self.label_file.parent.is_dir():
            return {}
        parse = self.calibration.labelled if self.is_kitti else _plain_label
        lines = [line.split() for line in read_list(self.label_file) if not line.startswith("#")]
        with reading(self.label_file):
            found = {row: parse(line) for row, line in enumerate(lines) if kitti.IGNORED not in (line[0], line[-1])}
            if not all(all(map(math.isfinite, box)) and min(box[3:6]) > 0 for _, box in found.values()):
                raise PointnudgeError("a box needs finite numbers, and sizes above 0")
        return found

    def name_of(self, row: int) -> str:
        """An object's name. The scans that an audit saves have one object each, and are named after it already."""
        return f"{self.path.stem}_{row}" if self.is_kitti or len(self.objects) > 1 else self.path.stem

    def shape(self) -> Shape:
        with reading(self.path):
            request = replace(self.request, row_width=self.request.row_width or 4) if self.is_kitti else self.request
            shape = _read_array(self.path) if self.path.suffix == ".npy" else read_shape(self.path, request)
            shape = sampled(shape, self.path.name, None, 0)
        if self.is_kitti:
            shape = shape.rows(self.calibration.in_view(shape.points[:, :3], self.beside("image_2", ".png")))
            if not len(shape.points):
                raise PointnudgeError(f"{self.path}: none of its points is in the camera's view")
        return sampled(shape, self.path.name, self.request.points, self.request.seed)

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        shape = self.shape()
        channels = shape.channels or (*XYZ, INTENSITY, *[UNNAMED] * shape.points.shape[1])[: shape.points.shape[1]]
        scan = Cloud(shape.points.astype(np.float32), notes=shape.notes, channels=channels, digest=shape.digest)
        for row in rows:
            if (found := self.objects.get(row)) is None:
                yield scan
            else:
                yield replace(scan, points=with_object(scan.points, found.box, found.name), channels=channels + OBJECT)


def _read_array(path: Path) -> Shape:
    points = np.load(path, mmap_mode="r", allow_pickle=False)
    if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "fiu":
        raise PointnudgeError(f"a scan must be numbers of shape (points, channels ≥ 3), not {points.shape}")
    limits.check_count(len(points))
    return Shape(np.array(points))


def _plain_label(fields: list[str]) -> Labelled:
    if len(fields) < 8:
        raise PointnudgeError(f"a label is x y z length width height yaw class, not {len(fields)} fields")
    return Labelled(" ".join(fields[7:]), tuple(map(float, fields[:7])))


def plain_files(stem: str, scan: np.ndarray, box: list[float], name: str) -> dict[str, bytes]:
    """A scan and one object's label as files of the plain layout, which read back bit for bit."""
    points, label = io.BytesIO(), " ".join([*(f"{value:.9g}" for value in box), *name.split()])
    np.save(points, scan)
    return {f"{POINTS}/{stem}.npy": points.getvalue(), f"{LABELS}/{stem}.txt": f"{label}\n".encode()}


def _scan_folder(folder: Path) -> Path | None:
    for name in ("velodyne", "velodyne_reduced"):
        marks = (folder / "calib", folder / "label_2", folder.parent / "ImageSets")  # other sets have velodyne/ too
        if (folder / name).is_dir() and any(each.is_dir() for each in marks):
            return folder / name
    plain = (folder / POINTS).is_dir() and any((folder / each).is_dir() for each in (LABELS, "ImageSets"))
    return folder / POINTS if plain else None


def _files(scans: Path, listing: Path | None) -> list[Path]:
    """The scans that `listing` names, or all."""
    present = {path.stem: path for path in children(scans) if path.is_file()}
    if listing is None:
        return list(present.values())
    names = list(dict.fromkeys(read_list(listing)))
    if lacking := [name for name in names if name not in present]:
        raise PointnudgeError(f"{listing}: names {len(lacking):,} scans that {scans} lacks, first {lacking[0]}")
    return [present[name] for name in names]


def open_scans(folder: Path, request: Request) -> Source | None:
    """The objects of a folder in either layout; None for any other folder."""
    training = _scan_folder(folder) or _scan_folder(folder / "training")
    testing = _scan_folder(folder / "testing")
    if (scans := training or testing) is None:
        return None
    if request.up not in (None, "z") or request.frame == "unit":
        raise PointnudgeError(f"{folder}: its scans and boxes are in metres with z up, and take no other frame or up")
    # KITTI's test scans reuse the numbers of the others, in a folder of their own.
    homes = {"train": training, "val": training, "test": testing if scans.name != POINTS else training}
    root = folder.parent if folder.name == "training" else folder
    lists = {
        split: path for split in SPLITS if homes[split] and (path := root / "ImageSets" / f"{split}.txt").is_file()
    }
    notes: tuple[str, ...] = ()
    if request.split is None and "val" in lists:
        request, notes = replace(request, split="val"), ("Read the val split; --split chooses another.",)
    if request.split == "test" and testing:
        paths = _files(testing, lists.get("test"))
    elif request.split == "all" or not lists:
        paths, notes = _files(scans, None), choose_splits((), request.split)[1]
    else:
        (split,), chosen = choose_splits(lists, request.split)
        paths, notes = _files(homes[str(split)] or scans, lists[str(split)]), notes + chosen
    return replace(_listed([_Scan(path, request) for path in paths]), notes=notes, has_splits=bool(lists))


def _listed(scans: list[_Scan]) -> Source:
    if not scans or not scans[0].label_file.parent.is_dir():
        return Source([Entry(scan.path.stem, scan) for scan in scans], up="z", file_up="z")
    objects = [(scan, row, found.name) for scan in scans for row, found in scan.objects.items()]
    known = kitti.CLASSES if scans[0].is_kitti else ()
    classes = (*known, *sorted({name for *_, name in objects} - set(known)))
    entries = [Entry(scan.name_of(row), scan, row, classes.index(name)) for scan, row, name in objects]
    return Source(entries, classes, up="z", file_up="z", task=DETECTION)
