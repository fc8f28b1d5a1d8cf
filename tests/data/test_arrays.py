import h5py
import numpy as np
import pytest
import torch

from pointnudge.data import MODELNET10, MODELNET40, load_data, open_data
from pointnudge.errors import PointnudgeError


def clouds(*shape):
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


def npz(folder, **arrays):
    np.savez(folder / "a.npz", **arrays)
    return folder / "a.npz"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The h5 layout, sorted by class. Each cloud's first coordinate is its label."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "shape_names.txt").write_text("\ufeff" + "\r\n".join(MODELNET40), encoding="utf-8")
    for split, repeats in (("train", 1), ("test", 3)):
        labels = np.arange(40).repeat(repeats)
        points = clouds(len(labels), 2048, 3)
        points[:, 0, 0] = labels / 64
        with h5py.File(folder / f"ply_data_{split}0.h5", "w") as file:
            file["data"], file["label"] = points, labels[:, None].astype("u1")
        (folder / f"{split}_files.txt").write_text(f"data/gone/ply_data_{split}0.h5\n")
    return folder


@pytest.mark.parametrize(("split", "count"), [(None, 120), ("train", 40), ("all", 160)])
def test_the_h5_release_gives_its_first_points(release, split, count):
    data = load_data(release, split=split)
    assert data.points.shape == (count, 1024, 3)
    assert data.classes == MODELNET40
    assert torch.equal(data.points[:, 0, 0] * 64, data.labels.float())
    assert torch.equal(
        data.points[-1, 1:], torch.from_numpy(clouds(40 if split == "train" else 120, 2048, 3)[-1, 1:1024])
    )


def test_a_limit_is_stratified_seeded_and_nested(release):
    source = open_data(release, limit=50)
    assert set(source.labels.bincount().tolist()) == {1, 2}
    assert set(open_data(release, limit=20).names) < set(source.names)
    assert source.names == open_data(release, limit=50).names != open_data(release, limit=50, seed=1).names


def test_a_part_reads_as_in_the_whole(release):
    source, rows = open_data(release, split="all"), [150, 3, 3, 41]
    part, whole = source.read(rows), source.read().take(rows)
    assert torch.equal(part.points, whole.points)
    assert (part.names, part.labels.tolist()) == (whole.names, whole.labels.tolist())


@pytest.mark.parametrize(("classes", "names"), [("ModelNet10", MODELNET10), (["TV stand", "bed"], ("tv_stand", "bed"))])
def test_a_subset_of_classes_is_renumbered(release, classes, names):
    data = load_data(release, classes=classes)
    assert data.classes == names
    assert len(data) == 3 * len(names)
    assert [names[label] for label in data.labels] == [MODELNET40[int(x * 64)] for x in data.points[:, 0, 0]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": ["chiar"]}, "did you mean 'chair'"),
        ({"classes": "bed,Bed"}, "named twice"),
        ({"split": "tset"}, "unknown split"),
        ({"split": "val"}, "no val split"),
        ({"up": "w"}, "unknown up axis"),
        ({"limit": 0}, "at least 1"),
        ({"clean": True}, "no clean clouds"),
    ],
)
def test_bad_settings_are_refused(release, options, cause):
    with pytest.raises(PointnudgeError, match=cause):
        open_data(release, **options)


def test_the_defence_papers_file_has_splits_and_targets(tmp_path):
    labels = np.array([39, 2], "u1")
    splits = {"train_pc": clouds(3, 2048, 3), "train_label": [0, 1, 39], "test_pc": clouds(2, 2048, 3)}
    path = npz(tmp_path, **splits, test_label=labels, target_label=labels[::-1])
    test, train = load_data(path), load_data(path, split="train")
    assert np.array_equal(test.points, splits["test_pc"][:, :1024])
    assert (test.targets.tolist(), test.classes) == ([2, 39], MODELNET40)
    assert (len(train), train.targets) == (3, None)


def test_an_attack_result_loads_as_stored(tmp_path):
    points, frames = clouds(2, 1500, 3), np.stack([np.diag([2.0, 2, 2, 1])] * 2)
    points[1, 900:] = 0
    path = npz(
        tmp_path, ori_pc=points[:, :800] / 2, test_pc=points, test_label=[1, 0], success=[True, False],
        test_lengths=[1500, 900], classes=["mug", "café"], names=["p", "q"], up="y", frames=frames,
    )  # fmt: skip
    data = load_data(path)
    assert np.array_equal(data.points, points)
    assert np.array_equal(data.frames, frames)
    assert (data.lengths.tolist(), data.classes, data.names) == ([1500, 900], ("mug", "café"), ("p", "q"))
    assert np.array_equal(load_data(path, clean=True).points, points[:, :800] / 2)
    assert load_data(path, clean=True).labels.tolist() == [1, 0]


def test_labels_per_point_follow_their_points(tmp_path):
    points = clouds(2, 50, 9)
    data = load_data(npz(tmp_path, points=points, labels=points[..., 0] > 0), points=20)
    assert (data.points.shape, data.up) == ((2, 20, 9), "z")
    assert torch.equal(data.labels, (data.points[..., 0] > 0).long())


@pytest.mark.parametrize("change", [np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a.swapaxes(1, 2)])
def test_ordinary_arrays_match_the_clean_one(change, tmp_path):
    np.save(tmp_path / "a.npy", change(clouds(2, 100, 3)))
    data = load_data((tmp_path / "a.npy").rename(tmp_path / "A.NPY"), split="train")
    assert np.array_equal(data.points, clouds(2, 100, 3))
    assert any("no splits" in note for note in data.notes)


def test_h5_with_normals_and_names_for_labels_is_turned_on_request(tmp_path, restored):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["label"] = clouds(2, 9, 3), ["mug", "bed"]
        file["normal"] = np.tile([0.0, 0, 1], (2, 9, 1))
    data = load_data(tmp_path / "a.h5", up="z")
    assert (data.classes, data.labels.tolist()) == (("bed", "mug"), [1, 0])
    assert data.points[0, 0, 3:].tolist() == [0, 1, 0]
    assert np.array_equal(restored(data, 1), clouds(2, 9, 3)[1])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"test_pc": np.array([clouds(2, 3), clouds(3, 3)], dtype=object)}, "never unpickled"),
        ({"pc": clouds(1, 5, 3), "label": np.array([{}], dtype=object)}, "never unpickled"),
        ({"a": clouds(2, 5, 3), "b": clouds(2, 5, 3)}, "cannot tell which array"),
        ({"a": clouds(5, 2)}, "shape (5, 2)"),
        ({"pc": clouds(0, 5, 3)}, "holds no points"),
        ({"pc": clouds(2, 5, 3), "label": [0, 1, 2]}, "unfit for 2 clouds"),
        ({"pc": clouds(2, 5, 3), "label": [0, 0.5]}, "whole numbers"),
        ({"pc": clouds(2, 5, 3), "label": [0, -1]}, "negative"),
        ({"pc": clouds(2, 5, 3), "label": [0, 1], "classes": ["a"]}, "does not fit 1 classes"),
        ({"pc": clouds(2, 5, 3), "lengths": [5, 6]}, "from 1 to 5"),
        ({"pc": np.full((1, 5, 3), 1e300)}, "too large"),
    ],
)
def test_unfit_arrays_are_refused(arrays, cause, tmp_path, refused):
    assert cause in refused(npz(tmp_path, **arrays))


@pytest.mark.parametrize(("balanced", "counts"), [(False, [16, 3, 1]), (True, [7, 7, 6])])
def test_a_limit_draws_in_proportion_unless_balanced(balanced, counts, tmp_path):
    path = npz(tmp_path, points=clouds(200, 4, 3), labels=np.repeat([0, 1, 2], [160, 30, 10]))
    for seed in range(5):
        found = open_data(path, limit=20, seed=seed, balanced=balanced).labels.bincount()
        assert sorted(found.tolist(), reverse=True) == counts
        assert balanced or found.tolist() == counts


@pytest.mark.parametrize(("name", "size"), [("mine.h5", 2048), ("ply_data_test0.h5", 1074), ("add_local_4.h5", 2048)])
def test_only_a_release_is_cut(name, size, tmp_path):
    with h5py.File(tmp_path / name, "w") as file:
        file["data"], file["label"] = clouds(2, size, 3), [0, 39]
    assert load_data(tmp_path / name).points.shape == (2, size, 3)


@pytest.mark.parametrize("key", ["points", "test_pc"])
def test_forty_classes_can_have_names_of_their_own(key, tmp_path):
    path, names = npz(tmp_path, **{key: clouds(40, 4, 3)}, labels=np.arange(40)), [f"part {n}" for n in range(40)]
    data = load_data(path, classes=names)
    assert (data.classes, data.labels.tolist()) == (tuple(names), list(range(40)))
    assert len(load_data(path, classes="modelnet10")) == 10
    assert load_data(path).classes == (MODELNET40 if key == "test_pc" else None)


def test_the_data_may_lack_some_of_the_classes(tmp_path):
    path = npz(tmp_path, points=clouds(2, 4, 3), labels=["chair", "bed"])
    assert load_data(path, classes="modelnet40").labels.tolist() == [8, 2]
    with pytest.raises(PointnudgeError, match="did you mean 'chair'"):
        load_data(path, classes="bed,chiar")


def test_a_label_beyond_the_classes_can_be_ignored(tmp_path):
    path = npz(tmp_path, points=clouds(1, 4, 3), labels=[[0, 1, 255, 1]], classes=["floor", "wall"])
    with pytest.raises(PointnudgeError, match="--ignore-label 255"):
        load_data(path)
    assert load_data(path, ignore_label="255,floor").labels.tolist() == [[-100, 1, -100, 1]]


@pytest.mark.parametrize("written", [True, False])
def test_millions_of_clouds_are_refused_before_they_are_listed(written, tmp_path, monkeypatch, refused):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (900, 8, 3), "f4", clouds(900, 8, 3) if written else None)
    monkeypatch.setattr("pointnudge.data.limits.MAX_BYTES", 10_000)
    if written:
        assert len(load_data(tmp_path / "a.h5", limit=3)) == 3
    monkeypatch.delattr("pointnudge.data.layouts.arrays.Entry")
    assert "over the limit" in refused(tmp_path / "a.h5", limit=None if written else 3)
