"""The way in: recognise what a path holds, and list its clouds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointnudge.data.dataset import Dataset
from pointnudge.data.layouts import arrays, folders, lidar, rooms, s3dis, semantic_kitti, shapenet_part
from pointnudge.data.layouts.array_keys import is_scene_folder
from pointnudge.data.layouts.listing import SPLITS, children, choose_splits, listed_files
from pointnudge.data.selection import class_names, drawn, of_classes
from pointnudge.data.shapes import open_generated
from pointnudge.data.source import Request, Source
from pointnudge.errors import PointnudgeError


def open_data(
    path: str | Path | None = None,
    *,
    split: str | None = None,
    limit: int | None = None,
    balanced: bool = False,
    seed: int = 0,
    points: int | None = None,
    up: str | None = None,
    frame: str | None = None,
    classes: str | Sequence[str] | None = None,
    area: int | None = None,
    by_room: bool = False,
    clean: bool = False,
    columns: str | Sequence[str | int] | None = None,
    row_width: int | None = None,
    labels: str | int | None = None,
    ignore_label: str | int | Sequence[str | int] | None = None,
    at_once: bool = False,
) -> Source:
    """List the clouds of a file or data set, to be read later and in parts.

    Args:
        path: a file or folder; None for generated shapes.
        split: "train", "val", "test" or "all"; by default the test split, where there are splits.
        limit: how many clouds to draw, each class in proportion to its size.
        balanced: draw equally many of each class instead.
        seed: for that draw, for the points drawn from each file, and for generated shapes.
        points: the most points per cloud; by default 1,024 for shapes, and all for scenes and results.
        up: the data's up axis, where the format's convention is wrong.
        frame: "file" for the files' own coordinates, or "unit" for y up, centred and in the unit sphere.
            Left out, it is the layout's usual one until a model needs the other.
        classes: "modelnet10" or names: keep those classes, numbered in that order; or name labels that have no names.
        area: the S3DIS area that is the test split; 5 by default.
        by_room: hold out a quarter of the S3DIS rooms rather than an area.
        clean: read the clean clouds of an attack result, not the adversarial ones.
        columns: x, y, z and any further channels, by their names in the header or their numbers from 1.
        row_width: how many floats make a row of a .bin file.
        labels: the column or array that holds the labels.
        ignore_label: the numbers or names of the classes whose points no rate or loss counts.
        at_once: whether all of it will be read, in which case data that is too large is refused unlisted.

    Example:
        >>> source = open_data(limit=20)
        >>> source.read(range(4)).points.shape
        torch.Size([4, 1024, 3])
    """
    if limit is not None and limit < 1:
        raise PointnudgeError(f"limit must be at least 1, not {limit}")
    request = Request(
        split,
        seed,
        points,
        up and up.lower(),
        area,
        by_room,
        clean,
        frame,
        _words(columns),
        row_width,
        None if labels is None else str(labels),
        _words(ignore_label),
        at_once,
    )
    names = None if classes is None else class_names(classes)
    source = open_generated(request, limit, names) if path is None else _recognised(Path(path).expanduser(), request)
    if names is not None:
        source = of_classes(source, names)
    if not len(source):
        raise PointnudgeError(f"{path}: holds no clouds of the split and classes asked for")
    source = replace(source, request=request, frame_is="fixed" if frame else source.frame_is)
    return source if limit is None else drawn(source, limit, seed, balanced)


def load_data(path: str | Path | None = None, **options: Any) -> Dataset:
    """Read all that `open_data` lists for the same arguments.

    Example:
        >>> load_data(limit=20).points.shape
        torch.Size([20, 1024, 3])
    """
    whole = options.get("limit") is None and options.get("classes") is None
    options.setdefault("at_once", whole)
    source = open_data(path, **options)
    data = source.read()
    object.__setattr__(data, "origin", source)
    return data


def _words(given: str | int | Sequence[str | int] | None) -> tuple[str, ...]:
    """The items of a list, or of a comma-separated string."""
    items = () if given is None else given.split(",") if isinstance(given, str) else np.atleast_1d(given).tolist()
    return tuple(str(item).strip() for item in items)


def _recognised(path: Path, request: Request) -> Source:
    if not path.exists():
        raise PointnudgeError(f"{path}: no such file or folder")
    if not path.is_dir():
        if found := rooms.find_rooms(path):
            return rooms.open_rooms(found, request)
        sweep = semantic_kitti.open_sequences(path, request)
        return folders.open_file(path, request) if sweep is None else sweep
    inside = children(path)
    # Unpacking a release often wraps it in one more folder.
    for folder in [path, *(inside if len(inside) == 1 and inside[0].is_dir() else ())]:
        if (source := _release(folder, request)) is not None:
            return source
    return folders.open_file(path, request) if is_scene_folder(path) else folders.open_tree(path, request)


def _release(folder: Path, request: Request) -> Source | None:
    """The clouds of a folder that is laid out as one of the public releases."""
    if (scans := lidar.open_scans(folder, request)) is not None:
        return scans
    if (sweeps := semantic_kitti.open_sequences(folder, request)) is not None:
        return sweeps
    if (folder / shapenet_part.CATEGORY_LIST).is_file():
        return shapenet_part.open_shapenet_part(folder, request)
    if (folder / "main_split").is_dir():  # of ScanObjectNN's ten splits, the one that papers report on
        return folders.open_tree(folder / "main_split", request).noting("Read the folder main_split.")
    if (folder / "room_filelist.txt").is_file():
        return s3dis.open_blocks(folder, request)
    for release in ("modelnet40", "modelnet10"):
        if (folder / f"{release}_shape_names.txt").is_file():
            return folders.open_resampled(folder, release, request)
    lists = {split: path for split in SPLITS if (path := folder / f"{split}_files.txt").is_file()}
    if lists:
        splits, notes = choose_splits(lists, request.split)
        files = [file for split in lists if split in splits for file in listed_files(lists[split])]
        return replace(arrays.open_arrays(files, replace(request, split="all")).noting(*notes), has_splits=True)
    found = rooms.find_rooms(folder)
    return rooms.open_rooms(found, request) if found else None
