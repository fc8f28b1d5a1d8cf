"""Whole meshes, for networks that learn what is inside a shape."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointnudge.data.errors import reading
from pointnudge.data.formats import read_shape
from pointnudge.data.prepare import normalised, triangle_areas, up_axis
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from trimesh import Trimesh


def read_mesh(path: str | Path, *, up: str | None = None) -> "Trimesh":
    """The mesh in an OFF, PLY, OBJ or STL file: y up, centred on its surface, touching the unit sphere.

    Equal vertices are merged, so `is_watertight` holds for a closed mesh in any of the formats.
    """
    from trimesh import Trimesh

    path, up = Path(path), up_axis(up)
    with reading(path):
        shape = read_shape(path)
        if shape.faces is None or not len(shape.faces):
            raise PointnudgeError("has no faces, so it is not a mesh")
        corners = shape.points[shape.faces, :3].astype(np.float64)
        centre = np.average(corners.mean(axis=1), axis=0, weights=triangle_areas(corners))
        vertices, _ = normalised(corners.reshape(-1, 3), up or shape.up, centre=centre)
    return Trimesh(vertices, np.arange(len(vertices)).reshape(-1, 3))
