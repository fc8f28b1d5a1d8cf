import numpy as np
import pytest
import torch

from pointnudge.data import load_data, open_data
from pointnudge.errors import PointnudgeError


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
    assert "known types are .ply" in refused(saved("a.e57", "1 2 3"))
