"""Class names of the public data sets, and matching one list of names to another."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pointnudge.errors import PointnudgeError, unknown

MODELNET40 = (
    "airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone",
    "cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp",
    "laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio", "range_hood", "sink",
    "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox",
)  # fmt: skip
MODELNET10 = (
    "bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table", "toilet",
)  # fmt: skip
S3DIS = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door",
    "table", "chair", "sofa", "bookcase", "board", "clutter",
)  # fmt: skip
SCANOBJECTNN = (
    "bag", "bin", "box", "cabinet", "chair", "desk", "display", "door",
    "shelf", "table", "bed", "pillow", "sink", "sofa", "toilet",
)  # fmt: skip
SHAPENET_CATEGORIES = (
    "airplane", "bag", "cap", "car", "chair", "earphone", "guitar", "knife",
    "lamp", "laptop", "motorbike", "mug", "pistol", "rocket", "skateboard", "table",
)  # fmt: skip
SEMANTIC_KITTI = (
    "car", "bicycle", "motorcycle", "truck", "other-vehicle", "person", "bicyclist", "motorcyclist", "road", "parking",
    "sidewalk", "other-ground", "building", "fence", "vegetation", "trunk", "terrain", "pole", "traffic-sign",
)  # fmt: skip
CLASS_SETS = {
    "modelnet40": MODELNET40,
    "modelnet10": MODELNET10,
    "s3dis": S3DIS,
    "scanobjectnn": SCANOBJECTNN,
    "shapenetpart": SHAPENET_CATEGORIES,
    "semantickitti": SEMANTIC_KITTI,
    "semantickitti20": ("unlabeled", *SEMANTIC_KITTI),
}


def plain(name: str) -> str:
    """A name without its case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def positions(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each of `names` stands in `among`, or -1. An exact match beats one of another spelling."""
    exact = {name: index for index, name in enumerate(among)}
    loose = {plain(name): index for index, name in enumerate(among)}
    return np.array([exact.get(name, loose.get(plain(name), -1)) for name in names], dtype=np.int64)


def class_number(name: str, classes: Sequence[str] | None) -> int:
    """A class from its name, or from its number as text."""
    if (place := int(positions([name], classes or ())[0])) >= 0:
        return place
    if not name.removeprefix("-").isdecimal():
        raise unknown("class", name, classes or ())
    return int(name)


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names for a one-line message."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def check_labels(labels: np.ndarray, classes: Sequence[str] | None, per_point: bool = False) -> np.ndarray:
    """`labels` as int64, once they are known to be class numbers. A point's may be negative, and is then ignored."""
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels == labels // 1)).all():
        raise PointnudgeError("labels must be whole numbers")
    if labels.min(initial=0) < 0 and not per_point:
        raise PointnudgeError(f"label {labels.min()} is negative; classes are numbered from 0")
    if classes is not None and (top := int(labels.max(initial=0))) >= len(classes):
        hint = f"; if it marks points to leave out, set --ignore-label {top}" * per_point
        raise PointnudgeError(f"label {top} does not fit {len(classes)} classes numbered from 0{hint}")
    return labels.astype(np.int64)
