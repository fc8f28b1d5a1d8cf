"""Detection as classification: an example is one labelled object, and it is right when it is found.

An example's cloud is the object's whole scan, with the object's box and class in eight more channels that are the
same for every point. They therefore survive whatever moves, adds, drops or stores points.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointnudge.boxes import distance_to
from pointnudge.errors import PointnudgeError
from pointnudge.task import Task

OBJECT = ("box_x", "box_y", "box_z", "box_length", "box_width", "box_height", "box_yaw", "box_class")
MISSED = "missed"  # a detector's last class: no detection matches the object
SURROUNDINGS = 0.1  # metres: labelled boxes are tight, and a few of an object's points lie just outside


@dataclass(frozen=True)
class Detection(Task):
    """One labelled object per example."""

    name: str = "detection"
    model: str = "detector"
    unit: str = "objects"
    audited: int = 32
    sampled: int = 4


DETECTION = Detection()


def class_code(name: str) -> int:
    """A number for a class that no list's order can change, and that float32 holds exactly."""
    return zlib.crc32("".join(filter(str.isalnum, name.casefold())).encode()) % 2**24


def place_of(code: int, names: Sequence[str]) -> int:
    """Where the class with that code stands in a detector's `names`."""
    codes = [class_code(name) for name in names]
    if code not in codes:
        raise PointnudgeError(f"an object is of a class that the detector lacks: load the data with classes={names}")
    return codes.index(code)


def has_objects(channels: Sequence[str] | None) -> bool:
    """Whether clouds with these channels are examples for a detector."""
    return tuple(channels or ())[-len(OBJECT) :] == OBJECT


def with_object(scan: np.ndarray, box: Sequence[float], name: str) -> np.ndarray:
    """The example for one object of a `scan` (N, C)."""
    columns = np.broadcast_to(np.array([*box, class_code(name)], np.float32), (len(scan), len(OBJECT)))
    return np.concatenate([scan, columns], 1, dtype=np.float32)


def scan_of(example: Tensor) -> Tensor:
    """An example (N, C) without its object's channels."""
    return example[:, : -len(OBJECT)]


def object_of(example: Tensor) -> tuple[Tensor, int]:
    """An example's box, and the code of its class."""
    columns = example[:, -len(OBJECT) :].detach()
    if example.shape[1] < 3 + len(OBJECT) or not torch.equal(columns[0], columns[-1]):
        raise PointnudgeError(
            "a detector is judged on labelled objects, and these clouds have no box: "
            "read them with pn.load_data, or call detect(scan) for a scan's boxes"
        )
    return columns[0, :-1], int(columns[0, -1])


def own_points(example: Tensor) -> Tensor:
    """Which points (N,) are the object's: those at its box or, if there are none, the nearest."""
    gaps = distance_to(example[:, :3].detach(), object_of(example)[0])
    return gaps <= gaps.min().clamp(min=SURROUNDINGS)
