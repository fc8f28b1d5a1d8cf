import pytest
import torch

import pointnudge as pn
from pointnudge.corruptions.lidar import fog_echo


def scan(beams=40, steps=200):
    """x, y, z, intensity and the beam's number, stored beam by beam as KITTI does. Ranges are 5 to 60 m."""
    beam, step = torch.cartesian_prod(torch.arange(beams), torch.arange(steps)).T
    tilt, turn = -0.4 * beam / beams, 2 * torch.pi * (step + 0.5) / steps
    ranges = 5 + 55 * torch.rand(len(beam), 1, generator=torch.Generator().manual_seed(0))
    xyz = ranges * torch.stack([tilt.cos() * turn.cos(), tilt.cos() * turn.sin(), tilt.sin()], 1)
    return torch.cat([xyz, torch.full_like(ranges, 0.5), beam[:, None]], 1)


SCAN = scan()
RANGES = SCAN[:, :3].norm(dim=1)


def corrupted(kind, severity, points=SCAN):
    return pn.corrupt(points[None], f"lidar/{kind}", severity).points[0]


@pytest.mark.parametrize("kind", ["range_noise", "crosstalk", "fog"])
def test_points_move_along_their_rays(kind):
    assert torch.cosine_similarity(corrupted(kind, 5)[:, :3], SCAN[:, :3]).min() > 1 - 1e-6


def test_sizes_are_in_metres():
    assert (corrupted("range_noise", 2)[:, :3].norm(dim=1) - RANGES).std() == pytest.approx(0.06, rel=0.05)
    assert ((corrupted("crosstalk", 3) - SCAN).norm(dim=1) > 1e-4).sum() == 240
    assert len(corrupted("fewer_returns", 4)) == 3200
    shifts, left = (corrupted("motion_blur", 4) - SCAN)[:, 0], SCAN[:, 1] > 0
    assert shifts[left].mean() == pytest.approx(0.5, abs=0.01) and shifts[~left].mean() == pytest.approx(-0.5, abs=0.01)
    narrowed = corrupted("narrow_view", 5)
    assert torch.atan2(narrowed[:, 1], narrowed[:, 0]).abs().max().rad2deg() == pytest.approx(45, abs=2)


@pytest.mark.parametrize("rows", [slice(None), SCAN[:, 0] > SCAN[:, 1].abs(), RANGES.argsort()])
def test_whole_beams_are_dropped_in_any_order_or_view(rows):
    counts = corrupted("dropped_beams", 2, SCAN[rows])[:, 4].long().bincount(minlength=40)
    assert sorted(counts.tolist()) == [0] * 12 + [len(SCAN[rows]) // 40] * 28


def test_fog_follows_the_published_model():
    # The authors' table of the integral gives 3.8156e-9 at 4.60 m for this attenuation, which is this strength.
    assert fog_echo(0.06) == pytest.approx((4.6, 1.1044e-5), rel=0.01)
    found = corrupted("fog", 5)
    near, far = RANGES < 35, RANGES > 36
    torch.testing.assert_close(found[near, :3], SCAN[near, :3])
    torch.testing.assert_close(found[near, 3], 0.5 * torch.exp(-0.12 * RANGES[near]))
    assert 2.2 < found[far, :3].norm(dim=1).min() < found[far, :3].norm(dim=1).max() < 9.4
