"""OFF, OBJ, STL and glTF, read by trimesh. It accepts files that are cut short, so their counts are checked here."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from pointnudge.channels import XYZ
from pointnudge.data import limits
from pointnudge.data.formats.lines import Line, NumberTable, exactly, expect_end, numbered, refusal, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError


def load_mesh(source: Path | str, kind: str, faces: int = 0) -> Shape:
    """All the parts of a file, or of its text, as one mesh of at least that many `faces`; or as a cloud."""
    import trimesh

    stream = source if isinstance(source, Path) else io.BytesIO(source.encode("ascii", "replace"))
    parts = trimesh.load_scene(stream, file_type=kind, process=False, skip_materials=True).dump()
    if meshes := [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]:
        points, triangles = trimesh.util.append_faces(
            *zip(*((each.vertices, each.faces) for each in meshes), strict=True)
        )
    else:
        clouds = [part.vertices for part in parts if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
        points, triangles = np.concatenate(clouds or [np.empty((0, 3))]), np.empty((0, 3), np.int64)
    if len(triangles) < faces:
        raise PointnudgeError("a face has fewer corners than it should")
    return _checked(np.asarray(points), np.asarray(triangles))


def polygon_mesh(points: np.ndarray, polygons: list | np.ndarray) -> Shape:
    """A mesh whose faces are convex polygons."""
    from trimesh.geometry import triangulate_quads

    if isinstance(polygons, list) and len(set(map(len, polygons))) == 1:
        polygons = np.array(polygons)  # which trimesh cuts at once, and a list one by one
    return _checked(points, triangulate_quads(polygons).reshape(-1, 3))


def _checked(points: np.ndarray, faces: np.ndarray) -> Shape:
    limits.check_count(max(len(points), len(faces)), "vertices or faces")
    if points.shape[1:] != (3,):
        raise PointnudgeError("a vertex lacks one of x, y and z")
    if len(faces) and not 0 <= faces.min() <= faces.max() < len(points):
        raise PointnudgeError(f"a face has a corner that is not among the {len(points):,} vertices")
    return Shape(points, faces, channels=XYZ)


def text_of(lines: Iterable[Line]) -> str:
    return "".join(text if text.endswith("\n") else f"{text}\n" for _, text in lines)


def read_off(path: Path, request: Request) -> Shape:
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
    # trimesh's reader fails on faces of five corners or more, so it only gets to cut the polygons into triangles.
    points = NumberTable(3, range(3), ragged=True).read(exactly(lines, int(counts[1]), "vertices"))
    polygons = list(map(_polygon, exactly(lines, int(counts[2]), "faces")))
    expect_end(lines)
    return polygon_mesh(points, polygons)


def _polygon(line: Line) -> list[int]:
    with suppress(ValueError):
        size, *rest = line[1].split()
        if len(corners := list(map(int, rest[: int(size)]))) == int(size):
            return corners
    raise refusal(line, "expected a face: a number of corners, then the corners")


def read_obj(path: Path, request: Request) -> Shape:
    """The vertices and faces of a Wavefront file. Its materials are never opened."""
    text = re.sub(r"\\[ \t]*\n", " ", text_of(uncommented(numbered(path))))
    rows = list(_geometry(re.sub(r"/\S*", "", text)))  # without the corners' textures and normals
    return load_mesh("\n".join(rows), "obj", sum(row[0] == "f" for row in rows))


def _geometry(text: str) -> Iterator[str]:
    """The rows of vertices and faces. Relative corners are made absolute: trimesh counts them from the file's end."""
    vertices = 0
    for kind, *fields in filter(None, map(str.split, text.splitlines())):
        if kind in ("v", "f") and (len(fields) < 3 or (kind == "f" and "0" in fields)):
            cause = "x, y and z" if kind == "v" else "three or more corners, counted from 1"
            raise PointnudgeError(f"expected {cause}: {' '.join([kind, *fields])[:60]!r}")
        if kind == "v":
            vertices += 1
            yield f"v {' '.join(fields[:3])}"
        elif kind == "f":
            yield f"f {' '.join(str(vertices + 1 + int(each)) if each[0] == '-' else each for each in fields)}"


def read_stl(path: Path, request: Request) -> Shape:
    """A binary or text STL file, with all its solids."""
    with path.open("rb") as stream:
        head = stream.read(512)
    if b"\0" in head:
        if path.stat().st_size != 84 + 50 * int.from_bytes(head[80:84], "little"):
            raise PointnudgeError("its size does not fit the number of triangles it declares")
        from trimesh.exchange.stl import load_stl_binary  # a scene would take six times as long

        with path.open("rb") as stream:
            mesh = load_stl_binary(stream)
        return _checked(mesh.get("vertices", np.empty((0, 3))), mesh.get("faces", np.empty((0, 3), np.int64)))
    text = text_of(numbered(path)).lower()
    if not text.rstrip().rpartition("\n")[2].lstrip().startswith("endsolid"):
        raise PointnudgeError("ends without 'endsolid'")
    return load_mesh(text, "stl", text.count("endloop"))


def read_gltf(path: Path, request: Request) -> Shape:
    """The meshes or points of a glTF scene, each where its node puts it."""
    with path.open("rb") as stream:
        head = stream.read(20)  # in the binary form, these give the size of the JSON that follows
        scene = stream.read(int.from_bytes(head[12:16], "little")) if head[:4] == b"glTF" else head + stream.read()
    limits.check_count(sum(each["count"] for each in json.loads(scene).get("accessors", ())) // 3, "vertices or faces")
    return load_mesh(path, path.suffix.lower()[1:])
