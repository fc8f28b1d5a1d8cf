"""PLY clouds and meshes, read by plyfile. It is slow on text, so large text goes to the table reader or trimesh."""

import io
import re
import warnings
from collections import deque
from itertools import chain
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyListProperty

from pointnudge.data import limits
from pointnudge.data.formats.columns import choose_columns, with_unit_colours
from pointnudge.data.formats.lines import NumberTable, exactly, expect_end, numbered, uncommented
from pointnudge.data.formats.meshes import load_mesh, polygon_mesh, text_of
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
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


def read_ply(path: Path, request: Request) -> Shape:
    """The "vertex" and "face" elements; others are skipped."""
    with _AsciiHeader(io.FileIO(path)) as stream:
        if not (found := re.match(rb"(?s).*?[\r\n]\s*end_header", stream.read(limits.MAX_LINE))):
            raise PointnudgeError("has no PLY header that ends in 'end_header'")
        text = found[0].decode("utf-8-sig", "replace").encode("ascii", "replace").decode()
        lines = (line.strip() for _, line in uncommented(enumerate(text.splitlines())))
        header = "".join(f"{line}\n" for line in lines if line and not line.startswith(("comment", "obj_info")))
        counts = {name: int(count) for _, name, count in _ELEMENT.findall(header)}
        for name, count in counts.items():
            limits.check_count(count, f"{name!r} rows")
            if count > path.stat().st_size:
                raise PointnudgeError(f"is too short for the {count:,} {name!r} rows that it declares")
        # With its counts at zero, the header is a whole file that describes the real one.
        layout = PlyData.read(io.BytesIO(_ELEMENT.sub(r"\g<1>0", header).encode()))
        if "vertex" not in layout:
            raise PointnudgeError("has no 'vertex' element")
        if layout.text:
            return _read_text(path, header, layout, counts, request)
        stream.header_size = found.end()
        return _shape(_read_binary(stream), request)


def _names(element: PlyElement) -> list[str]:
    return [each.name for each in element.properties]


def _read_text(path: Path, header: str, layout: PlyData, counts: dict[str, int], request: Request) -> Shape:
    lines = uncommented(numbered(path))
    next(line for line in lines if line[1].strip() == "end_header")
    rows = {name: exactly(lines, count, f"{name!r} rows") for name, count in counts.items()}
    vertex = layout["vertex"]
    if any(isinstance(each, PlyListProperty) for each in vertex.properties):
        with warnings.catch_warnings(action="ignore"):  # NumPy's, on each list that is empty
            shape = _shape(PlyData.read(io.BytesIO((header + text_of(chain(*rows.values()))).encode())), request)
    elif counts.get("face"):
        shape = load_mesh(header + text_of(chain(*rows.values())), "ply", counts["face"])
    else:
        columns = choose_columns(_names(vertex), request)
        for name, its in rows.items():
            if name == "vertex":
                shape = with_unit_colours(columns.shape(NumberTable(len(vertex.properties), columns.places).read(its)))
            deque(its, maxlen=0)
    expect_end(lines)
    return shape


def _read_binary(stream: _AsciiHeader) -> PlyData:
    try:  # Triangles can be mapped in one piece; other polygons are read one by one.
        stream.seek(0)
        data = PlyData.read(stream, known_list_len={"face": dict.fromkeys(_CORNERS, 3)})
    except PlyElementParseError:
        stream.seek(0)
        data = PlyData.read(stream)
    if stream.read(16).strip():
        raise PointnudgeError("holds more data than its header declares")
    return data


def _shape(data: PlyData, request: Request) -> Shape:
    names = _names(data["vertex"])
    shape = with_unit_colours(choose_columns(names, request).gathered(lambda place: data["vertex"][names[place]]))
    if "face" not in data or not data["face"].count:
        return shape
    if not (corners := [name for name in _names(data["face"]) if name in _CORNERS]):
        raise PointnudgeError("its faces have no 'vertex_indices'")
    faces = data["face"][corners[0]]
    return polygon_mesh(shape.points[:, :3], list(faces) if faces.dtype.hasobject else np.array(faces))
