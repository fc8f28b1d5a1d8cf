"""Which of a file's arrays are the clouds, their labels and their further channels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pointnudge.channels import COLOURS, INTENSITY, NORMALS, Channels
from pointnudge.data.classes import listed
from pointnudge.data.formats.containers import Stored, contents
from pointnudge.data.request import SPLITS, Request
from pointnudge.errors import PointnudgeError, unknown

POINT_KEYS = ("data", "points", "pc", "xyz", "pos", "clouds", "coord", "coords")
LABEL_KEYS = ("label", "labels", "y")
POINT_LABEL_KEYS = ("pid", "seg", "segment", "segment20", "label_seg", "semantic", "semantic_gt")
FIELD_KEYS = {
    NORMALS: ("normal", "normals"),
    COLOURS: ("color", "colors", "colour", "colours", "rgb"),
    (INTENSITY,): ("intensity", "strength"),
}
Arrays = dict[str, Stored]


def label_file(path: Path) -> Path | None:
    """The labels beside an npy file: test_label.npy for test_data.npy, y_test.npy for X_test.npy, or label.npy."""
    if path.suffix.lower() != ".npy":
        return None
    word = re.compile(rf"(?i)(?<![a-z])({'|'.join(POINT_KEYS)}|x)(?![a-z])")
    if not word.search(path.stem):
        return None
    stems = [*(word.sub(key, path.stem, 1) for key in (*LABEL_KEYS, "Y")), *LABEL_KEYS[:2]]
    return next((each for stem in stems if (each := path.with_stem(stem)) != path and each.is_file()), None)


def without_label_files(paths: Sequence[Path]) -> list[Path]:
    labels = set(map(label_file, paths))
    return [path for path in paths if path not in labels]


def is_scene_folder(folder: Path) -> bool:
    """Whether a folder holds one scene as an array per field, as Pointcept prepares them."""
    return (folder / "coord.npy").is_file()


def arrays_of(path: Path) -> Arrays:
    """The arrays of a file, with the labels beside it. A folder holds one array per field, named by its file."""
    if path.is_dir():
        return {each.stem: replace(contents(each)["points"], key=each.stem) for each in sorted(path.glob("[!.]*.npy"))}
    beside = label_file(path)
    return contents(path) | ({} if beside is None else {"label": replace(contents(beside)["points"], key=beside.name)})


def point_keys(arrays: Arrays, request: Request) -> list[str]:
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


@dataclass(frozen=True)
class Beside:
    """The arrays that go with the `count` clouds of `size` points under `key`."""

    arrays: Arrays
    key: str
    count: int
    size: int

    def find(self, *keys: str) -> Stored | None:
        return next((self.arrays[each] for each in keys if each in self.arrays), None)

    def per_cloud(self, found: Stored | None, *shape: int) -> np.ndarray | None:
        if found and math.prod(found.shape) != self.count * math.prod(shape):
            raise PointnudgeError(f"{found.key!r} has shape {found.shape}, unfit for {self.count:,} clouds")
        return None if found is None else found.whole().reshape(self.count, *shape)

    def is_per_point(self, found: Stored, width: int = 1) -> bool:
        wanted = (self.count, self.size, width)
        return self.size > 1 and [n for n in found.shape if n != 1] == [n for n in wanted if n != 1]

    def text(self, key: str) -> tuple[str, ...]:
        return tuple(as_text(self.arrays[key].whole()).tolist()) if key in self.arrays else ()

    def fields(self) -> dict[Channels, Stored]:
        found = {names: self.find(*keys) for names, keys in FIELD_KEYS.items()}
        return {names: array for names, array in found.items() if array and self.is_per_point(array, len(names))}

    def labels(self, chosen: str | None) -> tuple[Stored | None, Stored | None]:
        """The labels per cloud, and those per point. Where there are both, the first is the object's category."""
        own = "test_label" if self.key == "ori_pc" else f"{self.key.removesuffix('pc')}label"
        found = [self.find(own, *LABEL_KEYS), self.find(*POINT_LABEL_KEYS)]
        if chosen is not None:
            if not chosen.isdecimal() and chosen not in self.arrays:
                raise unknown("array of labels", chosen, self.arrays)
            found = [self.find(chosen)]
        per_point = next((each for each in found if each and self.is_per_point(each)), None)
        return next((each for each in found if each and not self.is_per_point(each)), None), per_point

    def notes_on_unused(self, *used: Stored | None) -> tuple[str, ...]:
        """A note for each other array that could be labels."""
        known = {"target_label", "lengths", "names", "classes", "up", "channels", "faceId", self.key}
        return tuple(
            f"The array {key!r} is not used; --labels {key} takes it as the labels."
            for key, array in self.arrays.items()
            if key not in known and array not in used and not key.endswith("_lengths")
            if not (key.endswith("_label") and key.replace("_label", "_pc") in self.arrays)
            if self.is_per_point(array) or (array.shape and math.prod(array.shape) == self.count)
        )


def as_text(values: np.ndarray) -> np.ndarray:
    """A flat array of strings; HDF5 gives them as bytes."""
    return np.array([each.decode() if isinstance(each, bytes) else str(each) for each in values.ravel()])
