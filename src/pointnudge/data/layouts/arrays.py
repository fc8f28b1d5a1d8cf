"""Prepared clouds in h5, npz and npy files: the public releases, attack results and users' own arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from pointnudge.data import limits, prepare
from pointnudge.data.classes import MODELNET40, check_labels, listed
from pointnudge.data.errors import reading
from pointnudge.data.formats.containers import Stored, contents
from pointnudge.data.layouts.listing import SPLITS, choose_splits, read_list, split_named
from pointnudge.data.source import Cloud, Entry, Reader, Request, Source, joined
from pointnudge.errors import PointnudgeError

POINT_KEYS = ("data", "points", "pc", "xyz", "pos", "clouds")
LABEL_KEYS = ("label", "labels", "y")
Arrays = dict[str, Stored]


@dataclass(frozen=True, eq=False)
class ArrayReader(Reader):
    """Reads the clouds of one array. Sizes and frames are per cloud, and `labels` per point."""

    array: Stored
    leading: bool = False
    labels: Stored | None = None
    classes: tuple[str, ...] | None = None
    lengths: np.ndarray | None = None
    frames: np.ndarray | None = None
    turn: str | None = None
    normals: Stored | None = None
    up: str = "y"

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        clouds = self._rows(self.array, rows)
        if self.normals:
            clouds = map(np.hstack, zip(clouds, self._rows(self.normals, rows), strict=True))
        labels = self._rows(self.labels, rows) if self.labels else repeat(None)
        for row in rows:
            with reading(self.array.path):
                cloud = self._cloud(row, next(clouds), next(labels))
            yield cloud

    def _rows(self, array: Stored, rows: list[int]) -> Iterator[np.ndarray]:
        yield from array.rows(rows) if len(self.array.shape) == 3 else [array.whole()]

    def _cloud(self, row: int, points: np.ndarray, labels: np.ndarray | None) -> Cloud:
        name, request = f"{self.array.path.name}[{row}]", self.request
        notes: tuple[str, ...] = ()
        if channels_first(points.shape):
            points, notes = points.T, ("The array has channels before points, and was transposed.",)
        size = len(points) if self.lengths is None else self.lengths[row]
        if labels is not None:
            labels = check_labels(labels.ravel()[:size], self.classes, per_point=True)
        count = request.points or (prepare.DEFAULT_POINTS if self.leading else None)
        shape = prepare.Shape(points[:size], notes=notes, labels=labels)
        shape = prepare.sampled(shape, name, count, request.seed, self.leading)
        far = request.frame is None and labels is None and prepare.far_origin(shape.points) is not None
        if far or (request.frame == "unit" and not self.leading):
            cloud = prepare.in_unit_frame(shape, self.turn or self.up)
        elif self.turn and request.frame != "file":
            cloud = prepare.upright(shape, self.turn)
        else:
            cloud = prepare.in_file_frame(shape, self.turn or self.up)
        return cloud if self.frames is None else replace(cloud, frame=self.frames[row] @ cloud.frame)


def channels_first(shape: tuple[int, ...]) -> bool:
    """Whether clouds of this shape can only be (channels, points)."""
    return 3 <= shape[-2] <= 16 and shape[-1] > limits.MAX_CHANNELS


def open_arrays(paths: Sequence[Path], request: Request, classes: tuple[str, ...] | None = None) -> Source:
    """The clouds of the array files of one folder. Splits come from the arrays' names or the files'."""
    parts = []
    for path in paths:
        with reading(path):
            arrays = contents(path)
            for key in _point_keys(arrays, request):
                split = split_named(key) if "train_pc" in arrays else None
                parts.append((split or (split_named(path.stem) if len(paths) > 1 else None), arrays, key))
    splits, notes = choose_splits({split for split, _, _ in parts}, request.split)
    sources = []
    for split, arrays, key in parts:
        if split in splits:
            with reading(arrays[key].path):
                sources.append(_source(arrays, key, request, classes))
    source = replace(joined(sources, paths[0].parent).noting(*notes), has_splits=any(each[0] for each in parts))
    if source.classes is None and source.labels is not None and source.labels.max() == len(MODELNET40) - 1:
        source = replace(source, classes=MODELNET40, classes_assumed=True)
        return source.noting("Took the 40 unnamed classes for ModelNet40's.")
    return source


def _point_keys(arrays: Arrays, request: Request) -> list[str]:
    if request.clean:
        if "ori_pc" not in arrays:
            raise PointnudgeError("has no clean clouds ('ori_pc')")
        return ["ori_pc"]
    keys = [f"{split}_pc" for split in SPLITS if f"{split}_pc" in arrays]
    keys = keys or [key for key in POINT_KEYS if key in arrays][:1]
    others = [key for key, array in arrays.items() if len(array.shape) >= 2 and array.shape[-1] >= 3]
    if not keys and len(others) != 1 and len(arrays) != 1:
        raise PointnudgeError(
            f"cannot tell which array holds the clouds among {listed(arrays) or 'none'}; call it 'points'"
        )
    return keys or others or list(arrays)


def _size(array: Stored) -> tuple[int, int]:
    """The number of clouds in an array, and of points in each."""
    shape = array.shape
    if array.dtype.hasobject:
        raise PointnudgeError(
            f"{array.key!r} holds objects, which are never unpickled; "
            "pad the clouds to one size and store their sizes as 'lengths'"
        )
    size, width = shape[-2:] if len(shape) in (2, 3) else (0, 0)
    if width and channels_first(shape):
        size, width = width, size
    if array.dtype.kind not in "fiu" or not 3 <= width <= limits.MAX_CHANNELS:
        raise PointnudgeError(
            f"{array.key!r} is {array.dtype} of shape {shape}; expected numbers of shape (clouds, points, "
            f"channels) or (points, channels), with 3 to {limits.MAX_CHANNELS} channels"
        )
    count = shape[0] if len(shape) == 3 else 1
    limits.check_count(count, "clouds", limits.MAX_CLOUDS)
    limits.check_count(size)
    if not count * size:
        raise PointnudgeError("holds no points")
    return count, size


def _source(arrays: Arrays, key: str, request: Request, classes: tuple[str, ...] | None) -> Source:
    array = arrays[key]
    path, prefix = array.path, key.removesuffix("pc")
    count, size = _size(array)

    def find(*keys: str) -> Stored | None:
        return next((arrays[each] for each in keys if each in arrays), None)

    def per_cloud(found: Stored | None, *shape: int) -> np.ndarray | None:
        if found and np.prod(found.shape) != count * np.prod(shape):
            raise PointnudgeError(f"{found.key!r} has shape {found.shape}, unfit for {count:,} clouds")
        return None if found is None else found.whole().reshape(count, *shape)

    if stored := find("classes"):
        classes = tuple(_text(stored.whole()).tolist()) or None
    elif classes is None and (listing := path.with_name("shape_names.txt")).is_file():
        classes = read_list(listing)
    labels = find("test_label" if key == "ori_pc" else f"{prefix}label", *LABEL_KEYS)
    per_point = labels if labels and size > 1 and _squeezed(labels.shape) == _squeezed((count, size)) else None
    own = None if per_point else per_cloud(labels)
    if own is not None and own.dtype.kind in "OSU":
        named, own = np.unique(_text(own), return_inverse=True)
        classes = tuple(named.tolist())
    targets = None if key == "train_pc" or per_point else per_cloud(find("target_label"))
    lengths = per_cloud(find(f"{prefix}lengths", "lengths"))
    if lengths is not None and (lengths.dtype.kind not in "iu" or lengths.min() < 1 or lengths.max() > size):
        raise PointnudgeError(f"the lengths of {key!r} must be whole numbers from 1 to {size:,}")

    # Shapes are turned y up on request. Scenes, and files that state their axis, stay as they are.
    stated = str(_text(arrays["up"].whole())[0]) if "up" in arrays else None
    if stated not in (None, *prepare.TO_Y_UP):
        raise PointnudgeError(f"'up' is {stated!r}; expected 'x', 'y' or 'z'")
    turn = None if per_point else request.up
    up = (request.up or stated or "z") if per_point else "y" if turn else stated or "y"
    release = size == 2048 and own is not None and ("train_pc" in arrays or path.name.startswith("ply_data_"))
    fixed = release or per_point is not None or "ori_pc" in arrays
    frames, normals = per_cloud(find("frames"), 4, 4), find("normal", "normals")
    normals = normals if normals and normals.shape == array.shape == (*array.shape[:-1], 3) else None
    reader = ArrayReader(request, array, release, per_point, classes, lengths, frames, turn, normals, up)

    names = per_cloud(find("names"))
    stem = f"{path.stem}/{prefix.rstrip('_')}" if "train_pc" in arrays else path.stem
    columns = zip(
        [f"{stem}[{row}]" for row in range(count)] if names is None else _text(names).tolist(),
        *([None] * count if each is None else check_labels(each, classes).tolist() for each in (own, targets)),
        strict=True,
    )
    entries = [Entry(name, reader, row, label, target) for row, (name, label, target) in enumerate(columns)]
    notes = () if stated or request.up else (f"Took {up} as the up axis of the stored clouds; --up overrides that.",)
    frame = "unit" if release else request.frame or "file"
    return Source(entries, classes, up, notes, frame, frame_is="fixed" if fixed else "presumed", file_up=up)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _text(values: np.ndarray) -> np.ndarray:
    """A flat array of strings; HDF5 gives them as bytes."""
    return np.array([each.decode() if isinstance(each, bytes) else str(each) for each in values.ravel()])
