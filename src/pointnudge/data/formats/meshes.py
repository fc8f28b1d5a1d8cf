"""OFF, OBJ and STL.

The text forms are read here because trimesh names no line in its errors, accepts files that are cut
short, and counts an OBJ file's relative corners from the end of the file.
"""

import re
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from pointnudge.data import limits
from pointnudge.data.formats.lines import (
    Line,
    RowParser,
    exactly,
    expect_end,
    fan,
    numbered,
    refusal,
    triangles,
    uncommented,
)
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError


def read_off(path: Path) -> Shape:
    """An OFF mesh or cloud. Colours and normals after the coordinates are skipped."""
    lines = uncommented(numbered(path))
    line = next(lines, (1, ""))
    # Many ModelNet files run the counts on from the keyword: "OFF700 664 0".
    if not (keyword := re.match(r"(?i)\s*(?:ST)?C?N?OFF(.*)", line[1])):
        raise refusal(line, "expected 'OFF'")
    line = (line[0], keyword[1]) if keyword[1].strip() else next(lines, line)
    if not (counts := re.fullmatch(r"\s*(\d+)\s+(\d+)(\s+\d+)?\s*", line[1])):
        raise refusal(line, "expected the numbers of vertices and faces")
    limits.check_count(int(counts[2]), "faces")
    rows = exactly(lines, int(counts[1]), "vertices")
    if not (first := next(rows, None)):
        raise PointnudgeError("holds no points")
    points = RowParser(max(3, len(first[1].split())), range(3)).read(chain([first], rows))
    faces = triangles(exactly(lines, int(counts[2]), "faces"), len(points))
    expect_end(lines)
    return Shape(points, faces)


def read_obj(path: Path) -> Shape:
    """The vertices and faces of a Wavefront file. Its materials are never opened."""
    points, faces, pending, highest = array("d"), array("q"), "", (0, (0, ""))
    for at, text in uncommented(numbered(path)):
        line = (at, pending + text.rstrip())
        pending = line[1][:-1] + " " if line[1].endswith("\\") else ""
        kind, *fields = [""] if pending else line[1].split()
        try:
            if kind == "v":
                x, y, z = map(float, fields[:3])
                points.extend((x, y, z))
            elif kind == "f":
                given = [int(field.partition("/")[0]) for field in fields]
                corners = [each - 1 if each >= 0 else each + len(points) // 3 for each in given]
                if len(corners) < 3 or min(corners) < 0:
                    raise ValueError(corners)
                highest = max(highest, (max(corners), line))
                faces.extend(fan(corners))
        except (ValueError, OverflowError):
            raise refusal(line, "expected x, y and z" if kind == "v" else "expected three or more corners") from None
        limits.check_count(max(len(points), len(faces)) // 3, "vertices or faces")
    if faces and highest[0] >= len(points) // 3:
        raise refusal(highest[1], f"a corner is not among the {len(points) // 3:,} vertices")
    return Shape(np.array(points).reshape(-1, 3), np.array(faces).reshape(-1, 3))


def read_stl(path: Path) -> Shape:
    """A binary or text STL file, with all its solids."""
    from trimesh.exchange import stl

    with path.open("rb") as stream:
        if b"\0" not in stream.read(512):
            points = RowParser(4, range(1, 4)).read(_stl_corners(path))
        else:
            stream.seek(0)
            try:
                points = stl.load_stl_binary(stream).get("vertices", np.empty((0, 3)))
            except stl.HeaderError:
                raise PointnudgeError("its size does not fit the number of triangles it declares") from None
    return Shape(points, np.arange(len(points)).reshape(-1, 3))


def _stl_corners(path: Path) -> Iterator[Line]:
    corners, line, keyword = 0, (1, ""), ""
    for line in uncommented(numbered(path)):
        keyword = line[1].split()[0].lower()
        if keyword == "vertex":
            corners += 1
            yield line
        elif keyword in ("endloop", "endsolid"):
            if corners != (3 if keyword == "endloop" else 0):
                raise refusal(line, "expected a closed loop of three vertices before this")
            corners = 0
    if keyword != "endsolid":
        raise refusal(line, "the file ends here, without 'endsolid'")
