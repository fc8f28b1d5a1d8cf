"""Prepared clouds in h5, npz and npy files: the public releases, attack results and users' own arrays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointnudge.channels import CATEGORY
from pointnudge.data import limits
from pointnudge.data.classes import MODELNET10, MODELNET40, SHAPENET_CATEGORIES, check_labels
from pointnudge.data.errors import reading
from pointnudge.data.formats.containers import Stored
from pointnudge.data.layouts.array_keys import POINT_LABEL_KEYS, Arrays, Beside, arrays_of, as_text, point_keys
from pointnudge.data.layouts.array_reader import ArrayReader, size_of
from pointnudge.data.layouts.listing import choose_splits, read_list, split_named
from pointnudge.data.layouts.releases import MODELNET, Release, one_variant, release_of
from pointnudge.data.layouts.shapenet_part import SHAPENET_PARTS
from pointnudge.data.prepare import DEFAULT_POINTS
from pointnudge.data.request import AXES, Request
from pointnudge.data.source import Entry, Source, joined
from pointnudge.errors import PointnudgeError
from pointnudge.task import PartSegmentation, Task

Names = tuple[str, ...] | None


def open_arrays(paths: Sequence[Path], request: Request, classes: Names = None) -> Source:
    """The clouds of the array files of one folder. Splits come from the arrays' names or the files'."""
    paths, variant = one_variant(paths)
    parts = []
    for path in paths:
        with reading(path):
            arrays = arrays_of(path)
            for key in point_keys(arrays, request):
                split = split_named(key) if "train_pc" in arrays else None
                parts.append((split or (split_named(path.stem) if len(paths) > 1 else None), path, arrays, key))
    splits, notes = choose_splits({part[0] for part in parts}, request.split)
    sources = []
    for split, path, arrays, key in parts:
        if split in splits:
            with reading(path):
                sources.append(_source(path, arrays, key, request, classes))
    source = joined(sources, paths[0].parent).noting(*variant, *notes)
    _, path, arrays, key = parts[0]
    return _named(replace(source, has_splits=any(part[0] for part in parts)), _release(path, arrays, key))


def _release(path: Path, arrays: Arrays, key: str) -> Release | None:
    """The public release that a file belongs to. IF-Defense's keys stand for ModelNet."""
    return MODELNET if key.endswith("_pc") and "format_version" not in arrays else release_of(path)


def _named(source: Source, release: Release | None) -> Source:
    """`source` with its release's class names, if it has none of its own and its labels fit them."""
    if source.classes is not None or source.labels is None or release is None:
        return source
    count = int(source.labels.max()) + 1
    classes = release.classes or (MODELNET40 if count == len(MODELNET40) else ())
    if count > len(classes):
        return source
    source = replace(source, classes=classes, classes_assumed=True)
    return source.noting(f"Took the unnamed classes for {release.name}'s {len(classes)}; --classes renames them.")


def _source(path: Path, arrays: Arrays, key: str, request: Request, classes: Names) -> Source:
    count, size, width = size_of(arrays[key])
    beside, release = Beside(arrays, key, count, size), _release(path, arrays, key)
    classes = beside.text("classes") or classes
    if classes is None and (listing := path.with_name("shape_names.txt")).is_file():
        classes = read_list(listing)
    per_cloud, per_point = beside.labels(request.labels)
    by_point = per_point is not None or (request.labels or "").isdecimal()
    is_result = "ori_pc" in arrays or (key == "test_pc" and "train_pc" not in arrays)
    # Corrupted and attacked clouds often have their extra points at the end, so only a release's own size is cut.
    cut = bool(release and release.cut and size == 2048 and per_cloud) and not (by_point or is_result)
    cut = cut and classes in (None, MODELNET40, MODELNET10) and beside.find(*POINT_LABEL_KEYS) is None
    if request.at_once:
        limits.check_batch((count, min(size, request.points or (DEFAULT_POINTS if cut else size)), width))
    labels = beside.per_cloud(per_cloud)
    if labels is not None and labels.dtype.kind in "OSU":
        named, labels = np.unique(as_text(labels), return_inverse=True)
        classes = tuple(named.tolist())
    elif not by_point and "pid" in arrays:
        classes = classes or SHAPENET_CATEGORIES
    labels = None if labels is None else check_labels(labels, classes)
    channels = beside.text("channels")
    has_parts = by_point and (labels is not None or CATEGORY in channels)

    stated = next(iter(beside.text("up")), None)
    if stated not in (None, *AXES):
        raise PointnudgeError(f"'up' is {stated!r}; expected 'x', 'y' or 'z'")
    up = request.up or stated or ("z" if by_point and not has_parts else "y")
    normalised = bool(release and release.normalised and not is_result and (cut or release.usual or has_parts))
    reader = ArrayReader(
        request, arrays[key], up, cut, is_result or normalised, channels, beside.fields(), per_point,
        _lengths(beside), beside.per_cloud(beside.find("frames"), 4, 4), labels if by_point else None,
    )  # fmt: skip
    targets = None if key == "train_pc" or by_point else beside.per_cloud(beside.find("target_label"))
    stem = f"{path.stem}/{key.removesuffix('_pc')}" if "train_pc" in arrays else path.stem
    names = beside.per_cloud(beside.find("names"))
    columns = zip(
        [f"{stem}[{row}]" for row in range(count)] if names is None else as_text(names).tolist(),
        [None] * count if labels is None or by_point else labels.tolist(),
        [None] * count if targets is None else check_labels(targets, classes).tolist(),
        strict=True,
    )
    notes = () if is_result else beside.notes_on_unused(per_cloud, per_point, *reader.fields.values())
    if not (stated or request.up):
        notes += (f"Took {up} as the up axis of the stored clouds; --up overrides that.",)
    frame = "unit" if normalised else "file" if is_result else request.frame or "file"
    is_turned = (frame == "unit" and not reader.prepared) or (request.up and request.frame != "file" and not by_point)
    return Source(
        [Entry(name, reader, row, label, target) for row, (name, label, target) in enumerate(columns)],
        None if has_parts and labels is not None else classes,
        "y" if is_turned else up,
        notes,
        frame,
        _part_task(reader, per_point) if has_parts else None,
        frame_is="fixed" if reader.prepared else "presumed",
        file_up=up,
    )


def _lengths(beside: Beside) -> np.ndarray | None:
    lengths = beside.per_cloud(beside.find(f"{beside.key.removesuffix('pc')}lengths", "lengths"))
    if lengths is not None and (lengths.dtype.kind not in "iu" or lengths.min() < 1 or lengths.max() > beside.size):
        raise PointnudgeError(f"the lengths of {beside.key!r} must be whole numbers from 1 to {beside.size:,}")
    return lengths


def _part_task(reader: ArrayReader, labels: Stored | None) -> Task:
    """ShapeNetPart's task for its own files, and for others that number their parts in its way."""
    (first,) = reader([0])
    assert first.labels is not None
    category, parts = int(first.points[0, first.channels.index(CATEGORY)]), SHAPENET_PARTS.parts
    fits = all(label < 0 or parts[label : label + 1] == (category,) for label in np.unique(first.labels))
    return SHAPENET_PARTS if fits or (labels and labels.key == "pid") else PartSegmentation()
