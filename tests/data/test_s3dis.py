import h5py
import numpy as np
import pytest
import torch

from pointnudge.data import S3DIS, load_data, open_data
from pointnudge.errors import PointnudgeError

CORNER = np.array([-20.0, 7, 1])


def blocks(folder, rooms):
    """Two blocks per room, each filled with its own number."""
    numbers = np.arange(2 * len(rooms))
    with h5py.File(folder / "ply_data_all_0.h5", "w") as file:
        file["data"], file["label"] = (
            np.tile(numbers[:, None, None], (1, 16, 9)),
            np.tile(numbers[:, None] % 13, 16),
        )
    (folder / "all_files.txt").write_text("indoor3d_sem_seg_hdf5_data/ply_data_all_0.h5\n")
    (folder / "room_filelist.txt").write_text("".join(f"{room}\n" * 2 for room in rooms))
    return folder


def test_blocks_are_split_by_area(tmp_path):
    blocks(tmp_path, ["Area_1_office_5", "Area_5_office_1", "Area_6_office_1"])
    data = load_data(tmp_path)
    assert (data.points.shape, data.up, data.classes) == ((2, 16, 9), "z", S3DIS)
    assert data.points[:, 0, 0].tolist() == data.labels[:, 0].tolist() == [2, 3]
    assert load_data(tmp_path, area=6, split="train").labels[:, 0].tolist() == [0, 1, 2, 3]
    with pytest.raises(PointnudgeError, match="no Area 2"):
        open_data(tmp_path, area=2)
    with pytest.raises(PointnudgeError, match="no label per cloud"):
        open_data(tmp_path, classes=["wall"])


@pytest.mark.parametrize(("areas", "by_room"), [("66", False), ("15", True)])
def test_a_quarter_of_the_rooms_is_held_out(areas, by_room, tmp_path):
    blocks(tmp_path, [f"Area_{areas[index % 2]}_office_{index}" for index in range(8)])
    test, train = (
        {name.partition("[")[0] for name in open_data(tmp_path, split=split, seed=seed, by_room=by_room).names}
        for seed, split in enumerate(["test", "train"])
    )
    assert (len(test), len(train), len(test | train)) == (2, 6, 8)


def test_a_room_list_of_another_length_is_refused(tmp_path):
    (blocks(tmp_path, ["Area_1_a_1"]) / "room_filelist.txt").write_text("Area_1_a_1\n")
    with pytest.raises(PointnudgeError, match="names 1 blocks, but the files hold 2"):
        open_data(tmp_path)


@pytest.mark.parametrize("form", ["annotations", "fields", "array"])
def test_raw_rooms_are_cut_into_blocks(form, tmp_path, restored):
    xyz = np.random.default_rng(0).uniform(0, [2.05, 1, 3], (600, 3))
    xyz[:2] = [0, 0, 0], [2.05, 0.5, 3]
    low = xyz[:, 2] < 1
    room = np.column_stack([xyz + CORNER, np.full((600, 3), 51), np.where(low, 1, 12)])
    if form == "annotations":
        folder = tmp_path / "Area_5/office_1/Annotations"
        folder.mkdir(parents=True)
        np.savetxt(folder / "floor_1.txt", room[low, :6])
        np.savetxt(folder / "stairs_1.txt", room[~low, :6])
    elif form == "fields":
        (folder := tmp_path / "Area_5/office_1").mkdir(parents=True)
        for name, values in zip(("coord", "color", "segment"), np.split(room, [3, 6], axis=1), strict=True):
            np.save(folder / f"{name}.npy", values)
    else:
        np.save(tmp_path / "Area_5_office_1.npy", room)
    source = open_data(tmp_path)
    data = source.read()
    assert data.names == ("Area_5_office_1[0]", "Area_5_office_1[1]")
    assert data.points.shape == (2, 4096, 9)
    assert data.points[..., :2].abs().max() <= 0.5
    assert torch.allclose(data.points[..., 3:6], torch.tensor(0.2))
    assert torch.equal(data.labels, torch.where(data.points[..., 2] < 1, 1, 12))
    assert np.allclose(data.points[1, :, 6:], (restored(data, 1) - CORNER) / xyz.max(axis=0), atol=1e-6)
    assert len(data.points[1].unique(dim=0)) == (xyz[:, 0] // 1 == 1).sum()
    assert torch.equal(source.read([1]).points[0], data.points[1])
