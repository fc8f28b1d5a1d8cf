import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pointnudge as pn
from pointnudge.rotations import rotated
from tests.toys import clouds

sizes = st.none() | st.floats(0, 2)


@given(st.none() | st.integers(0, 40), sizes, sizes, sizes, st.sampled_from([1.0, 30.0]))
def test_projection_obeys_every_limit_and_then_changes_nothing(points, radius, box, l2, scale):
    budget, clean = pn.Budget(points=points, radius=radius, box=box, l2=l2), scale * clouds(2, 40)
    wild = clean + clouds(2, 40, seed=1)
    wild[0, 0, 0] = torch.nan
    xyz = budget.project(wild, clean)
    shift = xyz.double() - clean.double()
    found = [shift.any(2).sum(1), shift.norm(dim=2), shift.abs(), shift.norm(dim=(1, 2))]
    for values, limit in zip(found, (points, radius, box, l2), strict=True):
        assert values.isfinite().all() and (limit is None or values.max() <= limit * (1 + 1e-5))
    torch.testing.assert_close(budget.project(xyz, clean), xyz, atol=1e-5 * scale, rtol=0)


def test_radius_is_a_ball_and_box_a_cube():
    clean, moved = torch.zeros(1, 1, 3), torch.full((1, 1, 3), 0.5)
    assert pn.Budget(radius=0.18).project(moved, clean)[0, 0, 0] == pytest.approx(0.18 / 3**0.5, abs=1e-5)
    assert pn.Budget(box=0.18).project(moved, clean)[0, 0, 0] == pytest.approx(0.18, abs=1e-5)


def test_added_points_count_and_stay_near_the_cloud():
    clean = clouds(1, 20)
    xyz = pn.Budget(points=3, radius=0.1).project(torch.cat([clean + 0.01, clean[:, :5] + 9], 1), clean)
    assert xyz.shape[1] == 23 and torch.equal(xyz[:, :20], clean)
    assert torch.cdist(xyz[:, 20:], clean).amin(2).max() <= 0.1001


@pytest.mark.parametrize("limits", [{"radius": -1}, {"points": 1.5}, {"l2": [1, float("nan")]}, {"box": "a"}])
def test_nonsense_is_named(limits):
    with pytest.raises(pn.PointnudgeError, match=f"budget {next(iter(limits))}"):
        pn.Budget(**limits)


def test_an_angle_allows_a_rotation_of_that_size_and_nothing_else():
    clean = torch.randn(2, 50, 3, generator=torch.Generator().manual_seed(0)) + 4
    vectors = torch.tensor([[0.0, 0.1, 0.0], [0.6, 0.0, 0.8]])
    held = pn.Budget(angle=10).project(1.5 * rotated(clean, vectors) + 1, clean)
    torch.testing.assert_close(
        held, rotated(clean, vectors * torch.tensor([[1], [math.radians(10)]])), atol=1e-4, rtol=0
    )
    with pytest.raises(pn.PointnudgeError, match="no other limit"):
        pn.Budget(angle=5, radius=0.1)
