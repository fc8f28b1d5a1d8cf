import math

import pytest
import torch

from pointnudge.boxes import corners, distance_to, overlaps
from pointnudge.budget import Budget

BOX = torch.tensor([30.0, -5, 1, 4, 2, 1.5, 0.3])


def changed(**values):
    box = BOX.clone()
    for name, value in values.items():
        box[["x", "y", "z", "length", "width", "height", "yaw"].index(name)] = value
    return box[None]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (changed(), 1),
        (changed(yaw=0.3 + math.pi), 1),
        (changed(yaw=0.3 + math.pi / 2), 1 / 3),
        (changed(z=1.75), 1 / 3),
        (changed(x=30 + 2 * math.cos(0.3), y=-5 + 2 * math.sin(0.3)), 1 / 3),
        (changed(length=2, width=1), 1 / 4),
        (changed(length=8, width=4), 1 / 4),
        (changed(x=40), 0),
        (changed(z=4), 0),
        (changed(length=0), 0),
    ],
)
def test_overlaps_that_are_known(other, expected):
    assert float(overlaps(other, BOX)) == pytest.approx(expected, abs=1e-5)


def test_overlaps_agree_with_counting_points():
    generator = torch.Generator().manual_seed(0)
    boxes = BOX + (torch.rand(12, 7, generator=generator) - 0.5) * torch.tensor([3, 3, 1, 2, 1, 1, 6])
    points = BOX[:3] + (torch.rand(200_000, 3, generator=generator) - 0.5) * torch.tensor([9, 9, 3.5])
    inside = distance_to(points, BOX) == 0
    for box, overlap in zip(boxes, overlaps(boxes, BOX), strict=True):
        other = distance_to(points, box) == 0
        assert float(overlap) == pytest.approx(float((inside & other).sum() / (inside | other).sum()), abs=0.015)


def test_the_overlap_has_the_right_gradient():
    boxes = (BOX + torch.tensor([[0.4, 0.3, 0.1, 0.2, -0.1, 0.1, 0.25]])).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda each: overlaps(each, BOX.double()), boxes)


def test_corners_are_on_the_box():
    found = corners(BOX)
    assert distance_to(found, BOX).max() < 1e-5
    assert torch.allclose((found[0] - found[6]).norm(), BOX[3:6].norm())


@pytest.mark.parametrize("sideways", [0, 0.03])
@pytest.mark.parametrize("limit", [{"radius": 0.1}, {"box": 0.05}, {"l2": 0.5, "points": 20}])
def test_a_budget_keeps_points_near_their_rays(sideways, limit):
    generator = torch.Generator().manual_seed(0)
    clean = torch.randn(2, 50, 3, generator=generator) * 20
    budget = Budget(sideways=sideways, **limit)
    moved = budget.project(clean + torch.randn(2, 50, 3, generator=generator), clean)
    across = torch.linalg.cross((moved - clean).double(), clean.double()).norm(dim=2) / clean.norm(dim=2)
    assert across.max() <= sideways + 2e-5 and (moved - clean).norm(dim=2).max() > 0.045
    assert torch.equal(Budget(**limit).project(moved, clean), moved)
    assert torch.equal(budget.project(moved, clean), moved)
