import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import pointnudge as pn
from pointnudge.corruptions import Corruption, families
from pointnudge.task import IGNORED

NAMES = list(Corruption.registered())


def ellipsoids(count=1, size=1024):
    """Points in the unit sphere, with their normals."""
    ways = torch.nn.functional.normalize(torch.randn(count, size, 3, generator=torch.Generator().manual_seed(0)), dim=2)
    axes = torch.tensor([1.0, 0.7, 0.5])
    return torch.cat([ways * axes, torch.nn.functional.normalize(ways / axes, dim=2)], 2)


XYZ = ellipsoids()[:, :, :3]


def corrupted(name, severity, points=XYZ, seed=0):
    return pn.corrupt(points, name, severity, seed=seed).points[0]


def test_the_families_are_complete():
    assert {name: len(kinds) for name, kinds in families().items()} == {"lidar": 7, "modelnet-c": 7, "modelnet40-c": 15}
    approximate = {kind.name.partition("/")[2] for kind in families()["modelnet40-c"] if kind.approximate}
    assert approximate == {"occlusion", "lidar", "density_inc"}


@pytest.mark.parametrize("name", NAMES)
def test_draws_depend_on_the_seed_and_the_cloud_alone(name):
    points, lengths = 90 * ellipsoids(3, 200) + 3, [200, 150, 170]
    before = points.clone()
    together = pn.corrupt(points, name, lengths=lengths)
    alone = pn.corrupt(points[1:2, :150], name).points[0]
    assert torch.equal(together.points[1, : len(alone)], alone) and not together.points[1, len(alone) :].any()
    assert torch.equal(points, before) and not torch.equal(alone, points[1, :150])
    assert name == "lidar/narrow_view" or not torch.equal(pn.corrupt(points[1:2, :150], name, seed=1).points[0], alone)


@pytest.mark.parametrize("name", NAMES)
def test_tiny_and_flat_clouds_keep_a_point(name):
    for points in (torch.zeros(1, 1, 3), torch.ones(1, 5, 4), XYZ[:, :2], XYZ[:, :40] * torch.tensor([1, 0, 1])):
        found = corrupted(name, 5, points)
        assert len(found) and found.isfinite().all()


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("modelnet-c/dropout_global", [768, 640, 512, 384, 256]),
        ("modelnet-c/dropout_local", [924, 824, 724, 624, 524]),
        ("modelnet-c/add_global", [1034, 1044, 1054, 1064, 1074]),
        ("modelnet-c/add-local", [1124, 1224, 1324, 1424, 1524]),
        ("modelnet40-c/upsampling", [1228, 1280, 1365, 1536, 2048]),
        ("modelnet40-c/background", [1046, 1049, 1053, 1058, 1075]),
        ("modelnet40-c/cutout", [964, 934, 874, 814, 724]),
        ("modelnet40-c/density", [949, 874, 799, 724, 649]),
        ("modelnet40-c/density_inc", [1024] * 5),
        ("modelnet40-c/occlusion", [1024] * 5),
        ("modelnet40-c/lidar", [768] * 5),
    ],
)
def test_sizes_are_the_benchmarks(name, sizes):
    assert [len(corrupted(name, severity)) for severity in range(1, 6)] == sizes


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 5000)])
def test_noise_is_a_share_of_the_radius_in_any_units(scale, shift):
    points = XYZ * scale + shift
    for name, severity, deviation in [("modelnet-c/jitter", 3, 0.03), ("modelnet40-c/gaussian", 4, 0.025)]:
        assert (corrupted(name, severity, points) - points[0]).std() / scale == pytest.approx(deviation, rel=0.07)


@pytest.mark.parametrize("kind", ["uniform", "impulse", "rotation", "shear", "distortion", "distortion_rbf_inv"])
def test_modelnet40_c_fits_the_bounding_box(kind):
    low, high = corrupted(f"modelnet40-c/{kind}", 5).aminmax(dim=0)
    assert (low + high).abs().max() < 1e-6 and high.max() == pytest.approx(1)


def test_linear_maps_are_the_benchmarks():
    def fitted(name, severity, seed):
        rows = np.c_[XYZ[0].numpy(), np.ones(1024)]
        return np.linalg.lstsq(rows, corrupted(name, severity, seed=seed).numpy(), rcond=None)[0][:3]

    turns = np.abs([Rotation.from_matrix(fitted("modelnet-c/rotate", 2, n)).as_euler("ZYX", True) for n in range(20)])
    assert 11 < turns.max() <= 12
    turn = fitted("modelnet40-c/rotation", 5, 0)
    turn /= np.linalg.norm(turn[0])
    assert np.abs(np.abs(Rotation.from_matrix(turn).as_euler("XYZ", True)) - 15).max() <= 2.5
    shear = fitted("modelnet40-c/shear", 4, 0)
    np.testing.assert_allclose(np.abs(shear / shear[0, 0]), [[1, 0, 0.2], [0.2, 1, 0.2], [0.2, 0, 1]], atol=0.05)


def test_occlusion_keeps_one_side_and_its_views_go_round():
    sphere = torch.nn.functional.normalize(XYZ, dim=2)
    points = torch.cat([sphere, sphere], 2)
    facing = torch.stack([corrupted("modelnet40-c/occlusion", view, points)[:, 3:].mean(0) for view in range(1, 6)])
    assert (facing.norm(dim=1) > 0.5).all() and (facing[:, 1] > 0.25).all() and facing.mean(0)[[0, 2]].norm() < 0.2


@pytest.mark.parametrize("name", ["modelnet-c/scale", "modelnet40-c/shear", "modelnet40-c/distortion_rbf"])
def test_normals_stay_normal_to_the_surface(name):
    points = ellipsoids(size=6000)
    nearest = pn.ops.nearest(points[:, :300, :3], points[:, :, :3], 2)[0, :, 1]
    worst_unturned = 0
    for found in (corrupted(name, 5, points, seed) for seed in range(4)):  # a single draw may hardly deform
        along = torch.nn.functional.normalize(found[nearest, :3] - found[:300, :3], dim=1)
        slant, unturned = ((along * normals[:300, 3:]).sum(1).abs().mean() for normals in (found, points[0]))
        assert slant < 0.04 and torch.allclose(found[:, 3:].norm(dim=1), torch.tensor(1.0))
        worst_unturned = max(worst_unturned, unturned)
    assert worst_unturned > 0.08


@pytest.mark.parametrize("name", NAMES)
def test_labels_and_channels_follow_their_points(name):
    labels = torch.arange(120).repeat(2, 1)
    points = torch.cat([50 * ellipsoids(2, 120)[:, :, :3], torch.ones(2, 120, 1), labels[:, :, None]], 2)
    found = pn.corrupt(pn.Dataset(points, labels, lengths=[120, 90]), name, 5)
    size = found.points.shape[1] if found.lengths is None else found.lengths[1]
    labels, carried = found.labels[1, :size], found.points[1, :size, 4]
    assert ((labels == carried) | (labels == IGNORED)).all() and carried.max() < 90
    strays = ("add_global", "add_local", "background", "crosstalk", "fog")
    assert (labels == IGNORED).any() == name.endswith(strays)


def test_room_coordinates_follow_xyz():
    xyz = torch.rand(1, 200, 3)
    found = corrupted("modelnet-c/add_local", 5, torch.cat([xyz, torch.rand(1, 200, 3), xyz / 4 + 0.1], 2))
    torch.testing.assert_close(found[:, 6:], found[:, :3] / 4 + 0.1)


def test_ones_own_corruption():
    class Lifted(pn.Corruption):
        def apply(self, cloud, random):
            return cloud.moved(cloud.xyz + self.severity)

    torch.testing.assert_close(corrupted(Lifted(), 2), XYZ[0] + 2)
    torch.testing.assert_close(pn.corrupt(XYZ, Lifted(severity=4)).points, XYZ + 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((XYZ, "modelnet-c/jiter"), "did you mean 'modelnet-c/jitter'"),
        ((XYZ, "modelnet-c/jitter", 0), "severity"),
        ((XYZ, "modelnet-c/jitter", 2.5), "severity"),
        ((XYZ[0], "modelnet-c/jitter"), "batch, points, channels"),
        ((XYZ / 0, "lidar/fog"), "not finite"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pn.PointnudgeError, match=message):
        pn.corrupt(*arguments)
