import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import pointnudge as pn
from pointnudge.data.layouts.lidar import plain_files
from pointnudge.detection import OBJECT, object_of, own_points, scan_of
from tests.detection.streets import street, write_kitti


def test_each_labelled_object_is_a_cloud_with_its_box_in_the_scans_frame(kitti):
    data = pn.load_data(kitti, split="train")
    scan, boxes = street(1)
    assert data.names == ("000001_0", "000001_1", "000001_3")
    assert [data.classes[label] for label in data.labels] == ["Car", "Car", "Pedestrian"]
    assert data.channels == ("x", "y", "z", "intensity", *OBJECT) and data.up == "z"
    assert np.array_equal(scan_of(data.points[0]), scan)
    for example, box, count in zip(data.points, boxes, (80, 30), strict=False):
        assert object_of(example)[0].tolist() == pytest.approx(box, abs=1e-5)
        assert count <= own_points(example).sum() < count + 20


def test_splits(kitti):
    shutil.copytree(kitti / "training", kitti / "testing", ignore=shutil.ignore_patterns("label_2"))
    (kitti / "ImageSets/test.txt").write_text("000001")
    assert pn.open_data(kitti).names == pn.open_data(kitti / "training", split="val").names
    assert pn.open_data(kitti).names[0] == "000002_0" and len(pn.open_data(kitti, split="all")) == 6
    test = pn.load_data(kitti, split="test")
    assert test.names == ("000001",) and test.labels is None and test.points.shape[2] == 4


def test_only_what_the_camera_sees_is_kept(kitti):
    seen, unseen = [[10, 0, 0, 0], [10, -8, 0, 0]], [[-10, 0, 0, 0], [10, 12, 0, 0], [2, 0, -1.7, 0]]
    np.array(unseen + seen, np.float32).tofile(kitti / "training/velodyne/000002.bin")
    assert scan_of(pn.load_data(kitti).points[0]).tolist() == seen
    (kitti / "training/image_2").mkdir()
    Image.new("L", (900, 375)).save(kitti / "training/image_2/000002.png")
    assert scan_of(pn.load_data(kitti).points[0]).tolist() == seen[:1]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("calib/000002.txt", None, "000002.txt: no such calibration file"),
        ("calib/000002.txt", b"P2: 1 2 3", "needs 12 numbers for P2"),
        ("velodyne/000002.bin", b"", "000002.bin: is empty"),
        ("velodyne/000002.bin", None, "names 1 scans that .* lacks, first 000002"),
        ("velodyne/000002.bin", np.float32([-5, 0, 0, 0]).tobytes(), "none of its points is in the camera's view"),
        ("label_2/000002.txt", None, "000002.txt: cannot be read"),
        ("label_2/000002.txt", b"Car 1 2 3", "000002.txt: a KITTI label has 15 fields"),
        ("label_2/000002.txt", b"Car 0 0 0 0 0 9 9 nan 1 1 0 0 9 0", "finite numbers"),
    ],
)
def test_damage_gets_a_clear_error(kitti, file, content, message):
    path = kitti / "training" / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(pn.PointnudgeError, match=message):
        pn.load_data(kitti)


def test_a_missing_calibration_folder_is_named(tmp_path):
    shutil.rmtree(write_kitti(tmp_path, labelled=False) / "training/calib")
    with pytest.raises(pn.PointnudgeError, match="no such calibration file"):
        pn.load_data(tmp_path)


def test_the_plain_layout_reads_back_bit_for_bit(cars, tmp_path):
    example = cars.points[1]
    for name, content in plain_files("a", scan_of(example).numpy(), object_of(example)[0].tolist(), "Car").items():
        (tmp_path / "plain" / name).parent.mkdir(parents=True)
        (tmp_path / "plain" / name).write_bytes(content)
    again = pn.load_data(tmp_path / "plain")
    assert torch.equal(again.points[0], example) and again.channels == cars.channels and again.classes == ("Car",)
