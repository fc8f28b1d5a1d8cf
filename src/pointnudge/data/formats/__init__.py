"""Readers of files that hold one shape, by extension."""

from collections.abc import Callable
from pathlib import Path

from pointnudge.data import limits
from pointnudge.data.formats.containers import CONTAINERS
from pointnudge.data.formats.meshes import read_obj, read_off, read_stl
from pointnudge.data.formats.ply import read_ply
from pointnudge.data.formats.scans import read_kitti, read_las, read_pcd
from pointnudge.data.formats.text import read_text
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError

READERS: dict[str, Callable[[Path], Shape]] = {
    ".ply": read_ply,
    ".off": read_off,
    ".obj": read_obj,
    ".stl": read_stl,
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
    ".bin": read_kitti,
    **dict.fromkeys((".xyz", ".txt", ".csv", ".tsv", ".pts", ".asc", ".xyzn", ".xyzrgb"), read_text),
}
SUFFIXES = (*READERS, *CONTAINERS)


def read_shape(path: Path) -> Shape:
    """What one file holds, in its own coordinates."""
    if path.suffix.lower() not in READERS:
        raise PointnudgeError(f"is not of a type that holds one shape; known types are {' '.join(SUFFIXES)}")
    size = path.stat().st_size
    if not size:
        raise PointnudgeError("is empty")
    limits.check_bytes(size, "the file")
    return READERS[path.suffix.lower()](path)
