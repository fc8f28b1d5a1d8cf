import io
from itertools import pairwise

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from pointnudge.data import load_data, read_mesh
from pointnudge.data.formats import read_shape
from pointnudge.errors import PointnudgeError

CORNERS = [(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0), (1, 0.5, 4)]
FACES = [(3, 2, 1, 0), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)]


def lines(rows, start=""):
    return "".join(start + " ".join(map(str, row)) + "\n" for row in rows)


def off(corners=CORNERS, faces=FACES):
    return f"OFF\n{len(corners)} {len(faces)} 0\n" + lines(corners) + lines((len(f), *f) for f in faces)


def obj(corners=CORNERS, faces=FACES, base=1, form="{}"):
    return lines(corners, "v ") + lines(([form.format(i + base) for i in f] for f in faces), "f ")


def ply(corners=CORNERS, faces=FACES, **options):
    vertex = np.array(corners, dtype=[(axis, "f8") for axis in "xyz"])
    face = np.array([(7, np.array(f, "i4")) for f in faces], dtype=[("flag", "u1"), ("vertex_indices", "O")])
    stream = io.BytesIO()
    PlyData([PlyElement.describe(vertex, "vertex"), PlyElement.describe(face, "face")], **options).write(stream)
    return stream.getvalue()


def stl(kind):
    mesh = trimesh.Trimesh(CORNERS, [(3, 2, 1), (3, 1, 0), *FACES[1:]], process=False)
    return mesh.export(file_type=kind)


FORMS = {
    "joined.off": off().replace("OFF\n", "OFF"),
    "windows.OFF": "\ufeff# made by hand\n" + off().replace("\n", " # a remark\r\n\r\n"),
    "colours.off": "C" + off([(*corner, 255, 0, 0, 255) for corner in CORNERS]),
    "plain.obj": "mtllib absent.mtl\no thing\n" + obj(form="{0}/{0}/{0}"),
    "tabs.obj": "\ufeff" + obj().replace(" ", "\t").replace("f\t1", "  f \\\n1"),
    "relative.obj": obj(base=-5) + "v 9 9 9\n",
    "text.ply": ply(text=True),
    "windows.ply": b"\xef\xbb\xbf" + ply(text=True).replace(b"\n", b"\r\n\r\n"),
    "little.ply": ply(byte_order="<"),
    "big.ply": ply(byte_order=">"),
    "triangles.ply": ply(faces=[(3, 2, 1), (3, 1, 0), *FACES[1:]]),
    "accent.ply": ply(comments=["cafe"]).replace(b"cafe", "café".encode()),
    "binary.stl": stl("stl"),
    "solid.stl": b"solid" + stl("stl")[5:],
    "text.stl": "\ufeff" + stl("stl_ascii").upper(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_cloud(name, saved):
    clean = load_data(saved("clean.off", off()))
    assert torch.equal(load_data(saved(name, FORMS[name]), up="z").points, clean.points)


BROKEN = {
    "keyword.off": (off()[1:], "line 1: expected 'OFF'"),
    "counts.off": ("OFF\nfive 5 0\n", "line 2: expected the numbers"),
    "short.off": (off()[:-8], "ends after 4 of the 5 faces"),
    "long.off": (off() + "3 0 1 2\n", "line 13: there are more rows"),
    "vertex.off": (off().replace("2 1 0\n", "2 l 0\n", 1), "line 5: 'l' is not a number"),
    "corner.off": (off(faces=[(0, 1, 5)]), "a corner that is not among the 5 vertices"),
    "face.off": (off()[:-3], "line 12: expected a face"),
    "flat.off": (off(faces=[(0, 1, 1)]), "no area"),
    "nan.off": (off().replace("0.5", "nan"), "NaN"),
    "vertex.obj": ("v 1 2\n", "expected x, y and z"),
    "zero.obj": (obj(base=0), "expected three or more corners"),
    "corner.obj": (obj(faces=[(0, 1, 5)]), "index 5"),
    "nothing.obj": ("o thing\n", "holds no points"),
    "short.ply": (ply()[:-3], "end-of-file"),
    "long.ply": (ply() + bytes(24), "more data than its header declares"),
    "corner.ply": (ply(faces=[(0, 1, -1)]), "not among the 5 vertices"),
    "word.ply": (ply(text=True).replace(b"0.5", b"half"), "cannot be read"),
    "other.ply": ("hello", "no PLY header"),
    "short.stl": (stl("stl")[:-9], "does not fit the number of triangles"),
    "cut.stl": (stl("stl_ascii").partition("endsolid")[0], "without 'endsolid'"),
    "loop.stl": (stl("stl_ascii").replace("vertex", "vortex", 1), "cannot be read"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_mesh_is_refused(name, saved, refused):
    content, cause = BROKEN[name]
    assert cause in refused(saved(name, content))


def triangles(corners, faces):
    return sorted(map(sorted, np.array(corners)[faces].tolist()))


@given(
    st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), min_size=6, max_size=9),
    st.lists(st.lists(st.integers(0, 5), min_size=3, max_size=6), min_size=1, max_size=5),
)
def test_any_polygons_read_back_exactly(saved, corners, faces):
    expected = [[face[0], *pair] for face in faces for pair in pairwise(face[1:])]
    files = {
        "a.off": off(corners, faces),
        "a.obj": obj(corners, faces),
        "a.ply": ply(corners, faces, text=True),
    }
    for name, content in files.items():
        shape = read_shape(saved(name, content))
        assert triangles(shape.points, shape.faces) == triangles(corners, expected)


def test_surfaces_are_sampled_by_area(saved, restored):
    corners = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (3, 0, 1), (0, 1, 1)]
    points = restored(load_data(saved("a.off", off(corners, [(0, 1, 2), (3, 4, 5)])), points=4000))
    upper = points[points[:, 2] > 0.5]
    assert len(upper) == pytest.approx(3000, abs=100)
    assert upper.mean(axis=0) == pytest.approx([1, 1 / 3, 1], abs=0.04)


@pytest.mark.parametrize(("name", "tall"), [("joined.off", 1), ("binary.stl", 1), ("plain.obj", 2)])
def test_read_mesh_is_upright_closed_and_normalised(name, tall, saved):
    mesh = read_mesh(saved(name, FORMS[name]))
    assert mesh.is_watertight
    assert mesh.volume > 0
    assert mesh.extents.argmax() == tall
    assert mesh.centroid == pytest.approx([0, 0, 0], abs=1e-9)
    assert np.linalg.norm(mesh.vertices, axis=1).max() == pytest.approx(1)


def test_read_mesh_refuses_a_cloud(saved):
    with pytest.raises(PointnudgeError, match="has no faces"):
        read_mesh(saved("a.off", off(faces=[])))
