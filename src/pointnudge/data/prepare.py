"""From a file's own coordinates to what networks expect: sampled, y up, centred, in the unit sphere."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointnudge.data.source import Cloud, Request
from pointnudge.errors import PointnudgeError, unknown

DEFAULT_POINTS = 1024

# Rotations, never mirror images: `TO_Y_UP[axis] @ point` has that axis pointing along y.
TO_Y_UP = {
    "x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}


@dataclass(frozen=True)
class Shape:
    """What a single-shape file holds: (N, C) points, xyz first, and for a mesh its (F, 3) triangles.

    `normals` says whether channels 3 to 5 are normals; None if the file does not name its columns.
    """

    points: np.ndarray
    faces: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    up: str = "z"
    normals: bool | None = None


def up_axis(up: str | None) -> str | None:
    """A user's choice of up axis, checked."""
    if up is not None and up.lower() not in TO_Y_UP:
        raise unknown("up axis", up, TO_Y_UP)
    return up and up.lower()


def finite_rows(points: np.ndarray, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """The rows that have a position, and a note if some have none."""
    rows = np.flatnonzero(np.isfinite(points[:, :3]).all(axis=1))
    if not len(rows):
        raise PointnudgeError("holds no point with finite coordinates" if len(points) else "holds no points")
    note = f"{name}: dropped {len(points) - len(rows):,} of {len(points):,} rows that were NaN or infinite."
    return rows, (note,) if len(rows) < len(points) else ()


def thinned(rows: np.ndarray, count: int, seed: int, first: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """At most `count` of `rows`, in their order, and a note if that is fewer."""
    if len(rows) <= count:
        return rows, ()
    if first:
        return rows[:count], (f"Took the first {count:,} points of each cloud, as published results do.",)
    chosen = np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))
    return rows[chosen], (f"Drew {count:,} points at random from each cloud that has more.",)


def filled(points: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """`points` with zeros for the NaN that scanners leave in normals, and a note if there were any."""
    finite = np.isfinite(points)
    if finite.all():
        return points, ()
    return np.where(finite, points, 0), ("NaN or infinite values in channels after xyz were set to 0.",)


def has_normals(points: np.ndarray) -> bool:
    """Whether channels 3 to 5 are unit vectors, leaving aside rows where they are missing."""
    if points.shape[1] < 6:
        return False
    sizes = np.linalg.norm(points[:, 3:6].astype(np.float64), axis=1)
    # Colours are never negative, and a grey comes close to unit length.
    slack = 0.02 if (points[:, 3:6] < 0).any() else 0.001
    return bool((np.abs(sizes - 1) < slack).sum() > 0.9 * (sizes > 0).sum())


def turned(points: np.ndarray, up: str, normals: bool | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A float64 copy of `points`, normals included, with `up` along y; and the frame that undoes it."""
    points, frame = points.astype(np.float64), np.eye(4)
    for start in (0, 3) if normals or (normals is None and has_normals(points)) else (0,):
        points[:, start : start + 3] = points[:, start : start + 3] @ TO_Y_UP[up].T
    frame[:3, :3] = TO_Y_UP[up].T
    return points, frame


def normalised(
    points: np.ndarray, up: str, *, centre: np.ndarray | None = None, normals: bool | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`points` y up, centred (on their mean by default) and in the unit sphere; and the frame back."""
    points, frame = turned(points, up, normals)
    centre = points[:, :3].mean(axis=0) if centre is None else TO_Y_UP[up] @ centre
    points[:, :3] -= centre
    radius = np.hypot.reduce(points[:, :3], axis=1).max()
    if not np.ptp(points[:, :3], axis=0).any():
        raise PointnudgeError("all its points are in one place, so it has no shape")
    if not np.isfinite(radius):
        raise PointnudgeError("its coordinates are too large to compute with")
    points[:, :3] /= radius
    frame[:3, 3] = frame[:3, :3] @ centre
    frame[:3, :3] *= radius
    return points, frame


def triangle_areas(corners: np.ndarray) -> np.ndarray:
    """The areas of (F, 3, 3) triangles, once they are known to make a surface."""
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    if not np.isfinite(areas).all():
        raise PointnudgeError("a face has a corner that is NaN or infinite")
    if not areas.any():
        raise PointnudgeError("its faces have no area")
    return areas


def surface_points(corners: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` points spread evenly at random over (F, 3, 3) triangles."""
    rng, areas = np.random.default_rng(seed), triangle_areas(corners)
    chosen = rng.choice(len(corners), count, p=areas / areas.sum())
    return np.einsum("nc,ncd->nd", rng.dirichlet(np.ones(3), count), corners[chosen])


def prepare(shape: Shape, path: Path, request: Request, first: bool = False) -> Cloud:
    """The cloud for one file's shape. `first` takes the leading rows of a file that is ordered for that."""
    count, up, notes = request.points or DEFAULT_POINTS, request.up or shape.up, shape.notes
    if shape.faces is None or not len(shape.faces):
        rows, dropped = finite_rows(shape.points, path.name)
        rows, drawn = thinned(rows, count, request.seed, first)
        points, zeroed = filled(shape.points[rows])
        notes += dropped + drawn + zeroed
    else:
        points = surface_points(shape.points[shape.faces, :3].astype(np.float64), count, request.seed)
        notes += (f"Drew {count:,} points at random from the surface of each mesh.",)
    points, frame = normalised(points, up, normals=shape.normals and points.shape[1] > 3)
    if request.up is None:
        notes += (f"Took {up} as the up axis of {path.suffix.lower()} files; --up overrides that.",)
    return Cloud(points.astype(np.float32), frame=frame, notes=notes)
