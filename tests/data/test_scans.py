import laspy
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from pointnudge.data import load_data, write_ply
from pointnudge.errors import PointnudgeError

MAP = np.array([512_000.0, 5_403_000.0, 300.0])


def write(path, points, kind="f8"):
    """Save a cloud in the format of the path's extension, and the variety of its stem."""
    if path.suffix == ".ply":
        fields = [("quality", "u1"), *((axis, kind) for axis in "xyz")]
        vertex = PlyElement.describe(np.array([(1, *point) for point in points], dtype=fields), "vertex")
        camera = PlyElement.describe(np.zeros(1, [("x", "f4")]), "camera")
        order = ">" if path.stem == "big" else "<"
        PlyData([camera, vertex], text=path.stem == "ascii", byte_order=order).write(str(path))
    elif path.suffix == ".pcd":
        PointCloud.from_points(points, ("x", "y", "z"), [kind] * 3).save(path, encoding=Encoding(path.stem))
    elif path.suffix == ".bin":
        np.pad(points, [(0, 0), (0, 1)]).astype("<f4").tofile(path)
    elif path.suffix == ".npy":
        np.save(path, points)
    elif path.suffix == ".xyz":
        np.savetxt(path, points)
    else:
        survey = laspy.create(point_format=2)
        survey.header.offsets, survey.header.scales = np.floor(points[0]), np.full(3, 1 / 128)
        survey.x, survey.y, survey.z = points.T
        survey.write(path)
    return path


PCD = ["ascii.pcd", "binary.pcd", "binary_compressed.pcd"]
PRECISE = ["ascii.ply", "little.ply", "big.ply", *PCD, "a.las", "a.laz"]


@pytest.mark.parametrize("name", [*PRECISE, "a.bin"])
def test_every_format_gives_the_same_cloud(name, cloud, tmp_path):
    clean = load_data(write(tmp_path / "a.xyz", cloud), points=30)
    data = load_data(write(tmp_path / name, cloud, "f4"), points=30, frame="unit")
    assert torch.equal(data.points[..., :3], clean.points)


@pytest.mark.parametrize("name", [*PRECISE, "a.xyz", "a.npy"])
@pytest.mark.parametrize("frame", ["unit", "file"])
def test_map_coordinates_survive_the_round_trip(name, frame, cloud, tmp_path):
    data = load_data(write(tmp_path / name, cloud + MAP), frame=frame)
    xyz = data.points[0, :, :3]
    radius = 1 if frame == "unit" else np.linalg.norm(cloud - cloud.mean(0), axis=1).max()
    assert (xyz - xyz.mean(0)).norm(dim=1).max() == pytest.approx(radius)
    write_ply(tmp_path / "out.ply", data.points[0], frame=data.frames[0])
    vertex = PlyData.read(tmp_path / "out.ply")["vertex"]
    assert np.abs(np.column_stack([vertex[axis] for axis in "xyz"]) - MAP - cloud).max() < 1e-6


@pytest.mark.parametrize("name", [*PCD, "little.ply", "a.bin", "a.npy"])
def test_the_holes_of_an_organised_scan_are_dropped_and_counted(name, cloud, tmp_path, restored):
    data = load_data(write(tmp_path / name, np.insert(cloud, [0, 7, 7], np.nan, axis=0)))
    assert np.allclose(restored(data), cloud, atol=1e-6)
    assert any("dropped 3 of 43" in note for note in data.notes)


@pytest.mark.parametrize("name", [*PRECISE, "a.bin", "a.npy"])
def test_a_file_cut_short_is_refused(name, cloud, tmp_path, refused):
    path = write(tmp_path / name, cloud)
    path.write_bytes(path.read_bytes()[:-70])
    assert refused(path).startswith(str(path))


@pytest.mark.parametrize("name", ["ascii.ply", "little.ply", *PCD, "a.las"])
def test_damage_gives_a_finite_cloud_or_one_line(name, cloud, tmp_path, saved):
    whole = write(tmp_path / name, cloud).read_bytes()

    @given(st.integers(0, 300), st.binary(max_size=3))
    def check(at, damage):
        try:
            assert load_data(saved(name, whole[:at] + damage + whole[at + 2 :])).points.isfinite().all()
        except PointnudgeError as error:
            assert name in str(error)
            assert "\n" not in str(error)

    check()


@pytest.mark.parametrize(("up", "top"), [(None, 2), ("X", 0), ("y", 1)])
def test_the_up_axis_turns_points_and_normals_without_mirroring(up, top, saved):
    text = "nx ny nz x y z\n1 0 0 5 0 0\n0 1 0 0 5 0\n0 0 1 0 0 5\n"
    data = load_data(saved("a.xyz", text), up=up)
    assert data.points[0, :, 1].argmax() == top
    assert data.points[0, top, 3:].tolist() == [0, 1, 0]
    assert np.linalg.det(data.frames[0]) > 0


@pytest.mark.parametrize(("kind", "red", "blue"), [("U", "16711680", "255"), ("F", "2.3418052e-38", "3.57e-43")])
def test_packed_colours_and_a_loose_pcd_header(kind, red, blue, saved):
    header = f"\ufeffVERSION .5\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {kind}\nWIDTH 2\nPOINTS 2\n"
    data = load_data(saved("a.pcd", f"{header}DATA ascii\n0 0 0 {red} \r\n\n1\t1  1 {blue}"))
    assert data.points[0, :, 3:].tolist() == [[1, 0, 0], [0, 0, 1]]


def sweep(width, count=240):
    rng = np.random.default_rng(0)
    rest = [rng.uniform(0, 1, count), rng.integers(0, 32, count), rng.integers(0, 256, count)]
    return np.column_stack([rng.normal([0, 0, -1.5], [20, 10, 0.3], (count, 3)), *rest])[:, :width].astype("f4")


@pytest.mark.parametrize("width", [3, 4, 5, 6])
def test_the_width_of_bare_floats_shows_in_their_values(width, saved):
    assert np.array_equal(load_data(saved("a.bin", sweep(width).tobytes())).points[0], sweep(width))


@pytest.mark.parametrize(("width", "kind"), [(3, "f4"), (5, "f4"), (4, "f8")])
def test_bare_floats_without_a_pattern_need_their_width(width, kind, saved, refused):
    rows = np.random.default_rng(0).normal(size=(40, width)).astype(kind)
    assert "set --row-width" in refused(path := saved("a.bin", rows.tobytes()))
    if kind == "f4":
        assert np.array_equal(load_data(path, row_width=width).points[0], rows)


def test_one_missing_colour_leaves_the_others(saved):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 3\nPOINTS 3\nDATA ascii\n"
    data = load_data(saved("a.pcd", f"{header}0 0 0 16711680\n1 1 1 nan\n2 0 1 255\n"))
    assert data.points[0, :, 3:].tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1]]
    assert data.channels[3:] == ("red", "green", "blue")


def test_a_survey_in_degrees_is_read_in_metres(tmp_path, restored):
    survey = laspy.create(point_format=0)
    survey.header.offsets, survey.header.scales = np.array([10.0, 60, 0]), np.array([1e-7, 1e-7, 0.01])
    degrees = np.array([[10, 60, 5], [10.001, 60, 5], [10, 60.001, 35]])
    survey.x, survey.y, survey.z = degrees.T
    survey.write(tmp_path / "a.las")
    data = load_data(tmp_path / "a.las")
    assert np.ptp(data.points[0, :, :3].numpy(), axis=0) == pytest.approx([55.8, 111.41, 30], abs=0.02)
    assert np.abs(restored(data) - degrees).max() < 1e-8


def test_a_surveys_classes_are_labels_on_request(cloud, tmp_path):
    survey = laspy.read(write(tmp_path / "a.las", cloud))
    survey.classification = np.arange(40) % 3
    survey.write(tmp_path / "a.las")
    assert any("--labels classification" in note for note in load_data(tmp_path / "a.las").notes)
    data = load_data(tmp_path / "a.las", labels="classification", ignore_label=0)
    assert data.labels[0, :4].tolist() == [-100, 1, 2, -100]


def test_stations_are_put_where_their_poses_say(saved):
    station = "2\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n{} 0 0 1\n1 0 2 0.5\n0 0 0 0.5\n"
    data = load_data(saved("a.ptx", station.format(10) + station.format(20)))
    assert data.points[0].tolist() == [[10, 1, 2, 0.5], [20, 1, 2, 0.5]]


def test_e57_stations_are_merged(cloud, tmp_path):
    pye57 = pytest.importorskip("pye57")
    columns = {f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", cloud.T, strict=True)}
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        for east in (0.0, 50.0):
            file.write_scan_raw(columns | {"intensity": np.ones(40)}, translation=np.array([east, 0, 0]))
    data = load_data(tmp_path / "a.e57")
    assert np.allclose(data.points[0, :, :3], np.concatenate([cloud, cloud + np.array([50, 0, 0])]))
    assert data.channels[3:] == ("intensity",)


def test_write_ply_keeps_normals_and_extra_columns(saved, tmp_path):
    data = load_data(saved("a.xyz", "0 0 0 0 0 1\n4 2 0 1 0 0\n"))
    extra = {"moved": torch.tensor([True, False]), "label": np.array([3, 4])}
    write_ply(tmp_path / "a.ply", data.points[0].requires_grad_(), frame=data.frames[0], extra=extra)
    vertex = PlyData.read(tmp_path / "a.ply")["vertex"]
    assert [vertex[name].tolist() for name in ("nz", "moved", "label")] == [[1, 0], [1, 0], [3, 4]]


@pytest.mark.parametrize("extra", [{"x": [1, 2]}, {"short": [1]}, {"large": [1, 2**40]}])
def test_write_ply_leaves_nothing_when_it_refuses(extra, tmp_path):
    with pytest.raises(PointnudgeError, match="column"):
        write_ply(tmp_path / "a.ply", np.eye(3)[:2], extra=extra)
    assert not list(tmp_path.iterdir())
