"""From what a file holds to a cloud: choosing its points, and putting them in a frame."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pointnudge.channels import NORMALS, Channels, columns_of, named
from pointnudge.data.classes import check_labels
from pointnudge.data.source import Cloud
from pointnudge.errors import PointnudgeError
from pointnudge.hashing import fingerprint

DEFAULT_POINTS = 1024

# Rotations, never mirror images: `TO_Y_UP[axis] @ point` has that axis pointing along y.
TO_Y_UP = {
    "x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}


@dataclass(frozen=True)
class Shape:
    """What a file holds of one cloud or mesh, in its own coordinates."""

    points: np.ndarray  # (N, C), xyz first
    faces: np.ndarray | None = None  # (F, 3), for a mesh
    notes: tuple[str, ...] = ()
    up: str | None = None  # where the content overrides the format's convention
    channels: Channels = ()  # empty where the file does not name its columns
    labels: np.ndarray | None = None  # (N,)
    digest: str = ""
    back: np.ndarray | None = None  # (4, 4), to the file's coordinates, where `points` had to leave them

    @property
    def is_mesh(self) -> bool:
        return self.faces is not None and len(self.faces) > 0

    def noting(self, *notes: str) -> Shape:
        return replace(self, notes=(*self.notes, *notes))

    def rows(self, chosen: np.ndarray | slice) -> Shape:
        return replace(self, points=self.points[chosen], labels=None if self.labels is None else self.labels[chosen])


def channels_of(shape: Shape) -> Channels:
    """The names that the file gives the channels, or else those that their values prove."""
    return shape.channels or named(torch.from_numpy(shape.points.astype(np.float32)))


def digest_of(points: np.ndarray) -> str:
    """A hash that tells one stored cloud from another. A few thousand of a large cloud's points suffice."""
    return fingerprint(len(points), points[:: 1 + len(points) // 4096, :3].astype(np.float64).tobytes())


def sampled(shape: Shape, name: str, count: int | None, seed: int, first: bool = False) -> Shape:
    """At most `count` of the finite points, in their order. `first` takes the leading ones, not a random draw."""
    total, rows = len(shape.points), np.flatnonzero(np.isfinite(shape.points[:, :3]).all(axis=1))
    if not len(rows):
        raise PointnudgeError("holds no point with finite coordinates" if total else "holds no points")
    shape = replace(shape, digest=digest_of(shape.points))
    if len(rows) < total:
        shape = shape.noting(f"{name}: dropped {total - len(rows):,} of {total:,} rows that were NaN or infinite.")
    if count is not None and len(rows) > count:
        if first:
            rows, note = rows[:count], f"Took the first {count:,} points of each cloud, as published results do."
        else:
            rows = rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]
            note = f"Drew {count:,} points at random from each cloud that has more."
        shape = shape.noting(note)
    shape = shape.rows(rows) if len(rows) < total else shape
    if (finite := np.isfinite(shape.points)).all():
        return shape
    zeroed = replace(shape, points=np.where(finite, shape.points, 0))
    return zeroed.noting("NaN or infinite values in channels after xyz were set to 0.")


def turned(points: np.ndarray, up: str, channels: Channels = ()) -> tuple[np.ndarray, np.ndarray]:
    """A float64 copy of `points`, normals included, with `up` along y; and the matrix that undoes it."""
    points, back = points.astype(np.float64), np.eye(4)
    if up != "y":
        for columns in filter(None, (slice(0, 3), columns_of(named(torch.from_numpy(points), channels), NORMALS))):
            points[:, columns] = points[:, columns] @ TO_Y_UP[up].T
        back[:3, :3] = TO_Y_UP[up].T
    return points, back


def normalised(
    points: np.ndarray, up: str, *, centre: np.ndarray | None = None, channels: Channels = ()
) -> tuple[np.ndarray, np.ndarray]:
    """`points` y up, centred (on their mean by default) and in the unit sphere; and the matrix that undoes it."""
    points, back = turned(points, up, channels)
    centre = points[:, :3].mean(axis=0) if centre is None else TO_Y_UP[up] @ centre
    points[:, :3] -= centre
    radius = np.hypot.reduce(points[:, :3], axis=1).max()
    if not np.ptp(points[:, :3], axis=0).any():
        raise PointnudgeError("all its points are in one place, so it has no shape")
    if not np.isfinite(radius):
        raise PointnudgeError("its coordinates are too large to compute with")
    points[:, :3] /= radius
    back[:3, 3] = back[:3, :3] @ centre
    back[:3, :3] *= radius
    return points, back


def far_origin(points: np.ndarray) -> np.ndarray | None:
    """A round position beside coordinates that float32 would blur, as it does map coordinates; else None."""
    if np.can_cast(points.dtype, np.float32):
        return None
    low, high = (np.array([end(points[:, axis]) for axis in range(3)], np.float64) for end in (np.min, np.max))
    reach, extent = max(-low.min(), high.max()), (high - low).max()
    if reach > np.finfo(np.float32).max:
        raise PointnudgeError("its coordinates are too large to compute with")
    far = 0 < extent * (10 if reach > 1e5 else 1000) < reach
    return np.where(np.abs(low + high) > 10 * extent, np.round((low + high) / 2), 0) if far else None


def in_unit_frame(shape: Shape, up: str) -> Cloud:
    return _cloud(shape, *normalised(shape.points, up, channels=shape.channels), "y")


def upright(shape: Shape, up: str) -> Cloud:
    """Turned y up, at the size and position that it has."""
    return _cloud(shape, *turned(shape.points, up, shape.channels), "y")


def in_file_frame(shape: Shape, up: str) -> Cloud:
    """As the file has it. Only map coordinates change: they are measured from a nearer origin."""
    points, back = shape.points, np.eye(4)
    if (origin := far_origin(points)) is not None:
        points, back[:3, 3] = points.astype(np.float32), origin
        points[:, :3] = shape.points[:, :3] - origin
        shape = shape.noting("Coordinates too large for float32 are measured from the cloud's centre, in their unit.")
    return _cloud(shape, points, back, up)


def _cloud(shape: Shape, points: np.ndarray, back: np.ndarray, up: str) -> Cloud:
    back = back if shape.back is None else shape.back @ back
    labels = None if shape.labels is None else check_labels(shape.labels, None, per_point=True)
    return Cloud(points.astype(np.float32, copy=False), labels, back, shape.notes, shape.channels, up, shape.digest)
