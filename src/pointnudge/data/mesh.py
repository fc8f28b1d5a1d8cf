"""Meshes: points on their surface, and whole ones for networks that learn what is inside a shape."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointnudge.channels import XYZ
from pointnudge.data.errors import reading
from pointnudge.data.formats import format_of, read_shape
from pointnudge.data.prepare import Shape, digest_of, normalised
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from trimesh import Trimesh


def _surface(shape: Shape) -> Trimesh:
    from trimesh import Trimesh

    mesh = Trimesh(shape.points[:, :3], shape.faces, process=False)
    if not np.isfinite(mesh.area):
        raise PointnudgeError("a face has a corner that is NaN or infinite")
    if not mesh.area:
        raise PointnudgeError("its faces have no area")
    return mesh


def surface_points(mesh: Trimesh, count: int, seed: int | np.random.Generator) -> np.ndarray:
    """`count` points spread evenly at random over a mesh."""
    from trimesh.sample import sample_surface

    return np.asarray(sample_surface(mesh, count, seed=seed)[0])


def _in_order(shape: Shape) -> Shape:
    """The mesh with its faces and corners ordered by position, so that every format of it gives the same cloud."""
    assert shape.faces is not None
    keys = (shape.points[:, :3] @ np.sqrt([2.0, 3.0, 5.0]))[shape.faces]
    faces = np.take_along_axis(shape.faces, keys.argsort(axis=1), axis=1)
    return replace(shape, faces=faces[np.sort(keys, axis=1).sum(axis=1).argsort(kind="stable")])


def sampled_surface(shape: Shape, count: int, seed: int) -> Shape:
    """A cloud in place of a mesh."""
    notes = (*shape.notes, f"Drew {count:,} points at random from the surface of each mesh.")
    points = surface_points(_surface(_in_order(shape)), count, seed)
    return Shape(points, notes=notes, channels=XYZ, digest=digest_of(shape.points))


def read_mesh(path: str | Path, *, up: str | None = None) -> Trimesh:
    """The mesh in an OFF, PLY, OBJ, STL or glTF file: y up, centred on its surface, touching the unit sphere.

    Equal vertices are merged, so `is_watertight` holds for a closed mesh in any of the formats.
    """
    from trimesh import Trimesh

    path, request = Path(path), Request(up=up and up.lower())
    with reading(path):
        shape = read_shape(path, request)
        if not shape.is_mesh:
            raise PointnudgeError("has no faces, so it is not a mesh")
        mesh = _surface(shape)
        vertices, _ = normalised(mesh.triangles.reshape(-1, 3), request.up or format_of(path).up, centre=mesh.centroid)
    return Trimesh(vertices, np.arange(len(vertices)).reshape(-1, 3))
