"""Exact inside/outside labels, from watertight meshes or generated solids."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.data import GENERATED, Dataset, generate_solid, read_mesh
from pointnudge.data.mesh import surface_points
from pointnudge.errors import PointnudgeError

CLASSES = ("outside", "inside", "surface")
INSIDE = 1
SURFACE_POINTS = 2048  # each cloud's first points; labelled positions follow them
_POSITIONS = 4096
_MESHES = (".off", ".obj", ".stl", ".ply")


def winding_numbers(triangles: Tensor, positions: Tensor) -> Tensor:
    """How often a mesh (F, 3, 3) wraps each position: ±1 inside, 0 outside (Van Oosterom and Strackee, 1983)."""
    angles = []
    for some in positions.split(max(2**18 // len(triangles), 1)):
        corners = triangles - some[:, None, None]
        a, b, c = torch.nn.functional.normalize(corners, dim=3).unbind(2)
        volume = (a * torch.linalg.cross(b, c)).sum(2)
        angles.append(torch.atan2(volume, 1 + (a * b + b * c + c * a).sum(2)).sum(1))
    return torch.cat(angles) / (2 * torch.pi)


def _labelled(
    surface: np.ndarray, contains: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    near = surface + random.normal(0, 0.05, surface.shape)
    positions = np.concatenate([near, random.uniform(-1.2, 1.2, (_POSITIONS - len(near), 3))])
    labels = np.concatenate([np.full(len(surface), CLASSES.index("surface")), contains(positions)])
    return np.concatenate([surface, positions]).astype(np.float32), labels


def _of_mesh(path: Path, random: np.random.Generator, up: str | None) -> tuple[np.ndarray, np.ndarray]:
    mesh = read_mesh(path, up=up)
    if not mesh.is_watertight:
        raise PointnudgeError(f"{path}: the mesh is not watertight, so it has no inside")
    triangles = torch.tensor(np.array(mesh.triangles), dtype=torch.float32)

    def contains(positions: np.ndarray) -> np.ndarray:
        return (winding_numbers(triangles, torch.from_numpy(positions).float()).abs() > 0.5).numpy()

    return _labelled(surface_points(mesh, SURFACE_POINTS, random), contains, random)


def _of_generated(number: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    solid = generate_solid(GENERATED[number % len(GENERATED)], random)
    return _labelled(solid.sample(SURFACE_POINTS, random), solid.contains, random)


def load_solids(folder: Path | None, limit: int | None, up: str | None) -> Dataset | None:
    """The meshes under `folder`, outside any `test` folder, or generated solids. None if it has no meshes."""
    random = np.random.default_rng(0)
    files = [] if folder is None else sorted(folder.rglob("*"))
    files = [file for file in files if file.suffix.lower() in _MESHES and file.parent.name.lower() != "test"]
    if folder is not None and not files:
        return None
    order = random.permutation(len(files))[:limit] if files else range(limit or 2048)
    shapes = []
    with progress.task("Labelling solids", len(order)) as advance:
        for number in order:
            shapes.append(_of_mesh(files[number], random, up) if files else _of_generated(number, random))
            advance(1)
    points, labels = (torch.from_numpy(np.stack(part)) for part in zip(*shapes, strict=True))
    return Dataset(points, labels, CLASSES)
