"""Readers of files that hold one cloud or mesh, by extension."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pointnudge.data import limits
from pointnudge.data.formats.containers import CONTAINERS
from pointnudge.data.formats.floats import read_floats
from pointnudge.data.formats.las import read_las
from pointnudge.data.formats.meshes import read_gltf, read_obj, read_off, read_stl
from pointnudge.data.formats.pcd import read_pcd
from pointnudge.data.formats.ply import read_ply
from pointnudge.data.formats.stations import read_e57, read_ptx
from pointnudge.data.formats.text import read_text
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError


class Format(NamedTuple):
    read: Callable[[Path, Request], Shape]
    up: str = "z"
    frame: str = "unit"  # "file" for the formats of LiDAR sweeps and surveys, which are scenes


FORMATS = {
    ".ply": Format(read_ply),
    ".off": Format(read_off),
    ".obj": Format(read_obj, up="y"),
    ".stl": Format(read_stl),
    **dict.fromkeys((".glb", ".gltf"), Format(read_gltf, up="y")),
    ".pcd": Format(read_pcd),
    **dict.fromkeys((".las", ".laz"), Format(read_las, frame="file")),
    ".e57": Format(read_e57, frame="file"),
    ".ptx": Format(read_ptx, frame="file"),
    ".bin": Format(read_floats, frame="file"),
    **dict.fromkeys((".xyz", ".txt", ".csv", ".tsv", ".pts", ".asc", ".xyzn", ".xyzrgb"), Format(read_text)),
}
SUFFIXES = (*FORMATS, *CONTAINERS)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise PointnudgeError(f"is not of a type that holds one shape; known types are {' '.join(SUFFIXES)}")
    return FORMATS[path.suffix.lower()]


def read_shape(path: Path, request: Request | None = None) -> Shape:
    """What one file holds, in its own coordinates."""
    read, size = format_of(path).read, path.stat().st_size
    if not size:
        raise PointnudgeError("is empty")
    limits.check_bytes(size, "the file")
    return read(path, request or Request())
