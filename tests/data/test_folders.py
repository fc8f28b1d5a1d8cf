import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.data import load_data, open_data
from pointnudge.errors import PointnudgeError
from pointnudge.files import write_output
from tests.toys import Extent


@pytest.fixture
def tree(tmp_path, cloud):
    """Writes a cloud to each relative path, one point fewer each time."""

    def build(*names):
        for index, name in enumerate(names):
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            (np.save if path.suffix == ".npy" else np.savetxt)(path, cloud[index:])
        return tmp_path

    return build


@pytest.mark.parametrize("form", ["{c}/{s}/{n}.xyz", "{s}/{c}/{n}.TXT", "unzipped/{c}/{s}/{n}.npy"])
def test_folders_name_the_class_and_the_split(form, tree):
    places = [("bed", "train", 1), ("mug", "Test", 2), ("mug", "train", 3), ("toy", "Test", 4)]
    folder = tree(*(form.format(c=c, s=s, n=n) for c, s, n in places))
    data = load_data(folder)
    assert (data.classes, data.labels.tolist(), data.lengths.tolist()) == (
        ("bed", "mug", "toy"),
        [1, 2],
        [39, 37],
    )
    assert not data.points[1, 37:].any()
    assert open_data(folder, split="train").labels.tolist() == [0, 1]
    assert len(open_data(folder, split="all")) == 4


@pytest.mark.parametrize("form", ["{}/a.xyz", "{}/test/a.xyz", "test/{}/a.xyz"])
def test_a_class_may_be_called_train(form, tree):
    data = load_data(tree(form.format("car"), form.format("train")))
    assert (data.classes, data.labels.tolist()) == (("car", "train"), [0, 1])


def test_clutter_is_skipped_and_told(tree):
    folder = tree("bed/a.xyz", "bed/._a.xyz", "__MACOSX/bed/a.xyz", "bed/README.txt", "bed/a.jpg", "notes.txt")
    (folder / "bed/loop").symlink_to(folder)
    data = load_data(folder)
    assert (data.names, data.classes) == (("bed/a.xyz",), ("bed",))
    assert any("Skipped" in note and "a.jpg" in note for note in data.notes)


def test_a_flat_folder_is_unlabelled_and_a_cloud_is_the_same_alone(tree):
    folder = tree("a.xyz", "b.csv")
    data = load_data(folder, points=20)
    assert (data.labels, data.classes, data.lengths) == (None, None, None)
    alone = (folder / "b.csv").rename(folder / "other.pts")
    assert torch.equal(load_data(alone, points=20).points[0], data.points[1])
    assert not torch.equal(load_data(alone, points=20, seed=1).points[0], data.points[1])


def test_files_are_read_only_when_asked_for(tree):
    folder = tree("a.xyz")
    (folder / "b.xyz").write_text("broken")
    source = open_data(folder)
    assert len(source.read([0])) == 1
    with pytest.raises(PointnudgeError, match=r"b\.xyz: line 1"):
        source.read([1])


def test_a_missing_test_split_is_told(tree):
    assert any("its train split is used" in note for note in load_data(tree("bed/train/a.xyz")).notes)


def test_the_resampled_release_gives_its_first_rows_upright(tree, cloud, restored):
    folder = tree("set/night_stand/night_stand_0001.txt", "set/bed/bed_0001.txt")
    for name, text in {
        "shape_names": "bed\nnight_stand",
        "test": "night_stand_0001\n",
        "train": "bed_0001",
    }.items():
        (folder / f"set/modelnet40_{name}.txt").write_text(text)
    data = load_data(folder, points=10)
    assert (data.names, data.labels.tolist()) == (("night_stand_0001",), [1])
    assert np.allclose(restored(data), cloud[:10], atol=1e-6)
    assert data.points[0, :, 1].argmax() == cloud[:10, 1].argmax()


def test_paths_without_clouds_are_refused(tmp_path, saved, refused):
    assert "no such file" in refused(tmp_path / "absent.ply")
    assert "no file of a known type" in refused(tmp_path)
    assert "known types are .ply" in refused(saved("a.step", "1 2 3"))


@pytest.mark.parametrize(
    "names",
    [
        ("drive/velodyne/a.xyz", "drive/velodyne/b.xyz"),
        ("2024-05-01/a.xyz", "2024-05-02/a.xyz"),
        ("scene0001_00/a.xyz", "scene0002_00/a.xyz"),
        ("north/lidar/a.xyz", "south/lidar/a.xyz"),
        ("raw/a.xyz", "processed/a.xyz"),
        ("a.xyz", "extra/a.xyz"),
    ],
)
def test_folders_that_are_no_classes_give_no_labels(names, tree):
    data = load_data(tree(*names))
    assert (len(data), data.labels, data.classes) == (2, None, None)
    assert any("do not look like classes" in note for note in data.notes)


@pytest.mark.parametrize("form", ["{}.npy", "{}_01.xyz", "{}_set/a.xyz", "bed/{}_01.xyz"])
def test_splits_in_names_are_not_pooled(form, tree):
    assert load_data(tree(form.format("train"), form.format("test"))).names == (form.format("test"),)


def test_list_files_give_the_splits(tree):
    folder = tree("bed/a.xyz", "bed/b.xyz", "mug/a.xyz", "mug/c.xyz")
    (folder / "train.txt").write_text("bed/a.xyz 0\nmug\\c.xyz 1\n")
    (folder / "test.txt").write_text("b\nmug/a\n")
    assert load_data(folder).names == ("bed/b.xyz", "mug/a.xyz")


def test_folders_do_not_overrule_labels_in_their_files(tmp_path, cloud):
    for name in ("easy", "hard"):
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "a.npz", points=[cloud, cloud], labels=[0, 1])
    with pytest.raises(PointnudgeError, match="has labels of its own"):
        open_data(tmp_path)


def test_labels_beside_an_array_are_found(tmp_path, cloud):
    for split, labels in (("train", [0, 1]), ("test", [1, 1])):
        np.save(tmp_path / f"X_{split}.npy", [cloud, cloud])
        np.save(tmp_path / f"y_{split}.npy", labels)
    assert load_data(tmp_path).labels.tolist() == load_data(tmp_path / "X_test.npy").labels.tolist() == [1, 1]


def test_scenes_of_one_array_per_field_keep_their_points_and_labels(tmp_path, cloud):
    labels = np.arange(40) % 3 - 1
    for scene in ("train/kitchen", "val/kitchen", "val/hall"):
        (folder := tmp_path / scene).mkdir(parents=True)
        for name, values in {"coord": cloud, "color": np.full((40, 3), 51, "u1"), "segment": labels[:, None]}.items():
            np.save(folder / f"{name}.npy", values)
    data = load_data(tmp_path)
    assert (data.names, data.classes, data.up) == (("val/hall", "val/kitchen"), None, "z")
    assert data.channels[3:] == ("red", "green", "blue")
    assert np.allclose(data.points[0], np.column_stack([cloud, np.full((40, 3), 0.2)]))
    assert data.labels[0, :3].tolist() == [-100, 0, 1]


@pytest.mark.parametrize("inside", ["", "bed", "out"])
def test_our_outputs_are_not_read_back(inside, tree):
    folder = tree("bed/a.npy", "bed/b.npy", "mug/a.npy")
    data, out = load_data(folder, points=20), folder / inside
    result = pn.attack(pn.Victim(Extent()), data.points, None, "noise")
    result.save(out / "attack.npz")
    result.write_ply(out / "attack.ply")
    write_output(out, "results.csv", "1,2,3\n")
    (out / "shards/0a").mkdir(parents=True)
    np.savez(out / "shards/0a/0b.npz", points=data.points)
    assert (open_data(folder).names, open_data(folder).classes) == (data.names, ("bed", "mug"))
    assert load_data(out / "attack.npz").points.equal(result.points)


def test_channels_of_the_same_name_share_a_column(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,r,g,b,intensity\n0,0,0,1,2,3,4\n")
    (tmp_path / "b.csv").write_text("x,y,z,intensity\n0,0,0,9\n")
    data = load_data(tmp_path, frame="file")
    assert data.channels[3:] == ("red", "green", "blue", "intensity")
    assert data.points[:, 0, 3:].tolist() == [[1, 2, 3, 4], [0, 0, 0, 9]]
