"""PLY clouds and meshes. plyfile reads the header and binary data; text rows go the way of all text."""

import io
import re
from array import array
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyListProperty

from pointnudge.data import limits
from pointnudge.data.formats.columns import channels, stacked
from pointnudge.data.formats.lines import RowParser, exactly, expect_end, fan, numbered, triangles, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError

_CORNERS = ("vertex_indices", "vertex_index")
_ELEMENT = re.compile(r"(?m)^(\s*element\s+(\S+)\s+)(\S+)")
_TO_ASCII = bytes(range(128)).ljust(256, b"?")


class _AsciiHeader(io.BufferedReader):
    """A file with "?" for the accents in its header, such as a comment's, which plyfile would refuse."""

    header_size = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        return data.translate(_TO_ASCII) if self.tell() <= self.header_size else data


def read_ply(path: Path) -> Shape:
    """The "vertex" and "face" elements; others are skipped."""
    with _AsciiHeader(io.FileIO(path)) as stream:
        if not (found := re.match(rb"(?s).*?[\r\n]\s*end_header", stream.read(limits.MAX_LINE))):
            raise PointnudgeError("has no PLY header that ends in 'end_header'")
        text = found[0].decode("utf-8-sig", "replace").encode("ascii", "replace").decode()
        header = "".join(f"{line.strip()}\n" for _, line in uncommented(enumerate(text.splitlines())))
        counts = {name: int(count) for _, name, count in _ELEMENT.findall(header)}
        for name, count in counts.items():
            limits.check_count(count, f"{name!r} rows")
            if count > path.stat().st_size:
                raise PointnudgeError(f"is too short for the {count:,} {name!r} rows that it declares")
        # With its counts at zero, the header is a whole file that describes the real one.
        layout = PlyData.read(io.BytesIO(_ELEMENT.sub(r"\g<1>0", header).replace("\n\n", "\n").encode()))
        if "vertex" not in layout:
            raise PointnudgeError("has no 'vertex' element")
        if layout.text:
            return _read_text(path, layout, counts)
        stream.header_size = found.end()
        return _read_binary(stream)


def _names(element: PlyElement) -> list[str]:
    return [each.name for each in element.properties]


def _corners(faces: PlyElement) -> str:
    if not (found := [name for name in _names(faces) if name in _CORNERS]):
        raise PointnudgeError("its faces have no 'vertex_indices'")
    return found[0]


def _read_text(path: Path, layout: PlyData, counts: dict[str, int]) -> Shape:
    lines = uncommented(numbered(path))
    next(line for line in lines if line[1].strip() == "end_header")
    shape, faces = Shape(np.empty((0, 3))), None
    for element in layout:
        rows = exactly(lines, counts[element.name], f"{element.name!r} rows")
        names = _names(element)
        if element.name == "vertex":
            if any(isinstance(each, PlyListProperty) for each in element.properties):
                raise PointnudgeError("its vertices have a list property; save it as binary PLY")
            kept = channels(names)
            shape = stacked(dict(zip(kept, RowParser(len(names), list(kept.values())).read(rows).T, strict=True)))
        elif element.name == "face" and counts["face"]:
            faces = triangles(rows, counts["vertex"], skip=names.index(_corners(element)))
        else:
            deque(rows, maxlen=0)
    expect_end(lines)
    return replace(shape, faces=faces)


def _read_binary(stream: _AsciiHeader) -> Shape:
    try:  # Triangles can be mapped in one piece; other polygons are read one by one.
        stream.seek(0)
        data = PlyData.read(stream, known_list_len={"face": dict.fromkeys(_CORNERS, 3)})
    except PlyElementParseError:
        stream.seek(0)
        data = PlyData.read(stream)
    if stream.read(16).strip():
        raise PointnudgeError("holds more data than its header declares")
    names = _names(data["vertex"])
    shape = stacked({name: data["vertex"][names[at]] for name, at in channels(names).items()})
    if "face" not in data or not data["face"].count:
        return shape
    faces = data["face"][_corners(data["face"])]
    if faces.dtype.hasobject:
        faces = array("q", (corner for polygon in faces for corner in fan(polygon.tolist())))
    faces = np.array(faces, dtype=np.int64).reshape(-1, 3)
    if len(faces) and not 0 <= faces.min() <= faces.max() < len(shape.points):
        raise PointnudgeError(f"a face has a corner that is not among the {len(shape.points):,} vertices")
    return replace(shape, faces=faces)
