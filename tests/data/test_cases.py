"""Small made-up files and data sets, each of a kind that is easily misread."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from pointnudge.data import MODELNET40, load_data, open_data
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.plan import read_plan

FILES, SETS = Path(__file__).parent / "cases/files", Path(__file__).parent / "cases/datasets"


def stored(path, key):
    with h5py.File(path) as file:
        return file[key][:]


@pytest.mark.parametrize("frame", [None, "unit", "file"])
def test_a_corrupted_set_keeps_the_points_at_its_end(frame):
    data = load_data(FILES / "add_global_4.h5", frame=frame)
    assert np.array_equal(data.points, stored(FILES / "add_global_4.h5", "data"))
    assert (data.points.shape[1], data.classes) == (1074, MODELNET40)


@pytest.mark.parametrize(
    ("name", "options", "count", "first"),
    [
        ("time-first.csv", {}, 40, [0.274, -0.46, -0.918]),
        ("pnezd.csv", {}, 40, [512310.96, 5412281.6, 263.28]),
        ("elev.csv", {}, 40, [512310.96, 5412281.6, 263.28]),
        ("elev.csv", {"columns": "northing,Easting,4"}, 40, [5412281.6, 512310.96, 263.28]),
        ("point-numbers.csv", {"columns": [2, 3, 4]}, 40, [512310.96, 5412281.6, 263.28]),
        ("totals-row.csv", {}, 12, [1067.18, 13.9, 6.87]),
        ("six-floats.bin", {}, 40, [3.822, 1.62, 0.246]),
        ("sweep.pcd.bin", {}, 40, [8.22, -13.8, -27.54]),
        ("points3D.txt", {}, 40, [0.274, -0.46, -0.918]),
        ("scan.ptx", {}, 40, [0.274, -0.46, -0.918]),
        ("vertex-list.ply", {}, 40, [0.274, -0.46, -0.918]),
        ("utf16.txt", {}, 40, [0.274, -0.46, -0.918]),
    ],
)
def test_a_file_gives_its_points(name, options, count, first, restored):
    points = restored(load_data(FILES / name, **options))
    assert len(points) == count
    assert points[0] == pytest.approx(first, abs=1e-4)


def test_point_numbers_are_not_taken_for_x(refused):
    assert "--columns" in refused(FILES / "point-numbers.csv")


def test_a_gltf_box_is_sampled_by_area():
    points = load_data(FILES / "box.glb", frame="file", points=4000).points[0].numpy()
    half = np.abs(points).max(axis=0)
    on_face = np.isclose(np.abs(points), half)
    assert on_face.any(axis=1).all()
    assert on_face.mean(axis=0) == pytest.approx(1 / half / (1 / half).sum(), abs=0.03)


def test_a_plan_in_another_encoding_says_how_to_save_it():
    with pytest.raises(PointnudgeError, match="save it as UTF-8"):
        read_plan(FILES / "windows-1252.toml")


@pytest.mark.parametrize(("name", "read"), [("", "data_original.npy"), ("data_cutout_3.npy", "data_cutout_3.npy")])
def test_modelnet40_c_has_its_labels_beside_it(name, read):
    data = load_data(SETS / "modelnet40c" / name)
    assert (data.labels.tolist(), data.classes) == ([0, 5, 39, 8], MODELNET40)
    assert np.array_equal(data.points, np.load(SETS / "modelnet40c" / read))


@pytest.mark.parametrize(("split", "prefix"), [(None, "test"), ("train", "training")])
def test_scanobjectnn_gives_one_named_variant(split, prefix):
    folder, variant = SETS / "scanobjectnn-folder", "objectdataset_augmentedrot_scale75"
    data = load_data(folder, split=split)
    assert np.array_equal(data.points, stored(folder / f"{prefix}_{variant}.h5", "data"))
    assert data.classes[:3] == ("bag", "bin", "box")
    assert variant in " ".join(data.notes)
    assert "'mask' is not used" in " ".join(data.notes)


def test_shapenetpart_folders_give_parts_and_categories(restored):
    data, rows = load_data(SETS / "shapenetpart-folders"), np.loadtxt(SETS / "shapenetpart-folders/03001627/bb.txt")
    assert (data.names, data.up, data.task.name) == (("Airplane/bb", "Chair/bb"), "y", "part segmentation")
    assert data.channels[3:] == ("nx", "ny", "nz", "category")
    assert data.points[:, :, 6].unique(dim=1).tolist() == [[0], [4]]
    assert data.labels[1].tolist() == rows[:, 6].tolist()
    assert np.allclose(restored(data, 1), rows[:, :3], atol=1e-6)


def test_shapenetpart_h5_labels_each_point_or_each_object(tmp_path):
    path = shutil.copytree(SETS / "shapenetpart-h5", tmp_path / "hdf5_data") / "ply_data_test0.h5"
    path.with_name("all_object_categories.txt").write_text("Airplane\t02691156\n")
    path.with_name("test_hdf5_file_list.txt").write_text("ply_data_test0.h5\n")
    data, categories = load_data(path.parent), stored(path, "label")[:, 0].tolist()
    assert np.array_equal(data.labels, stored(path, "pid"))
    assert (data.points[:, 0, 3].tolist(), data.up, data.task.name) == (categories, "y", "part segmentation")
    assert load_data(path.parent, labels="label").labels.tolist() == categories


@pytest.mark.parametrize("inside", ["", "sequences", "sequences/08"])
def test_semantickitti_labels_each_point(inside):
    data, sequence = load_data(SETS / "semantickitti" / inside), SETS / "semantickitti/sequences/08"
    codes = np.fromfile(sequence / "labels/000001.label", "<u4") % 2**16
    assert data.names == ("08/000000", "08/000001")
    assert [data.classes[n] for n in data.labels[1]] == [{10: "car", 40: "road", 70: "vegetation"}[n] for n in codes]
    assert np.array_equal(data.points[1].flatten(), np.fromfile(sequence / "velodyne/000001.bin", "<f4"))
    assert open_data(SETS / "semantickitti", split="train").names == ("00/000000", "00/000001")


def test_a_damaged_row_of_s3dis_is_counted():
    data = load_data(SETS / "s3dis-control-byte")
    assert {data.classes[label] for label in data.labels.unique()} == {"ceiling", "wall"}
    assert any("ceiling_1.txt: dropped 1 of" in note for note in data.notes)
