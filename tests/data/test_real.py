import numpy as np
import pytest
import torch

from pointnudge.data import load_data, open_data
from pointnudge.data.formats import read_shape

ROWS = {
    "000008.bin": 17238,
    "bathtub_0001.off": 3514,
    "bathtub_0002.off": 700,
    "bed_0001.off": 2095,
    "chair_0890.ply": 1024,
    "lamppost.pcd": 1771,
    "room_scan1.pcd": 112586,
    "simple.las": 1065,
    "simple.laz": 1065,
    "vegetation_1_3.las": 10683,
}


@pytest.mark.parametrize("name", ROWS)
def test_real_files_load_and_return_to_their_place(name, shared, restored):
    own, data = read_shape(shared / "files" / name).points[:, :3], load_data(shared / "files" / name, frame="unit")
    assert (len(own), data.points.shape[1]) == (ROWS[name], 1024)
    assert data.points[0, :, :3].norm(dim=1).max() == pytest.approx(1)
    back = restored(data)
    assert (own.min(axis=0) - 1e-3 <= back).all()
    assert (back <= own.max(axis=0) + 1e-3).all()
    assert np.corrcoef(back[:, 2], data.points[0, :, 1])[0, 1] == pytest.approx(1)


def test_laz_matches_las(shared):
    assert torch.equal(*(load_data(shared / "files" / name).points for name in ("simple.las", "simple.laz")))


@pytest.mark.parametrize(
    ("name", "options", "sizes", "shape"),
    [
        ("modelnet40", {}, [9843, 2468], (1024, 3)),
        ("modelnet40", {"classes": "modelnet10"}, [3991, 908], (1024, 3)),
        ("modelnet40_normal_resampled", {}, [59, 19], (1024, 6)),
        ("s3dis_area6", {}, [438, 138], (4096, 9)),
    ],
)
def test_real_data_sets(name, options, sizes, shape, shared):
    sources = [open_data(shared / "data" / name, split=split, **options) for split in ("train", None)]
    assert list(map(len, sources)) == sizes
    assert sources[1].read([0, -1]).points.shape == (2, *shape)
