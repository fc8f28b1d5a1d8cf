import pytest
import torch

from pointnudge.adam import Adam
from pointnudge.distances import distortion
from pointnudge.goal import Goal
from pointnudge.metrics import Rate, tallies
from pointnudge.task import SEGMENTATION


def test_wilson_interval():
    rate = Rate.over(torch.arange(100) < 81, None, "clouds")
    assert (rate.count, rate.total, round(rate.low, 4), round(rate.high, 4)) == (81, 100, 0.7222, 0.8749)
    assert Rate.over(torch.zeros(3), torch.zeros(3), "clouds").value is None


def test_points_of_one_cloud_are_not_independent_trials():
    rate = Rate.over(torch.tensor([4000, 1000, 3500, 1500]), torch.full((4,), 4096), "points")
    assert rate.high - rate.low > 0.5


def test_the_four_rates_have_their_own_denominators():
    labels, before, after, targets = torch.tensor([[0, 0, 0, 0, 0], [0, 0, 1, 1, 0], [0, 2, 1, 0, -1], [2] * 5])
    counts = tallies(Goal(labels, targets), labels >= 0, before, before, after)
    found = {name: [int(part.sum()) for part in pair] for name, pair in counts.items()}
    assert found == {"accuracy": [2, 5], "flip_rate": [2, 5], "t_rans": [1, 3], "target_hit": [1, 5]}


def test_mean_iou():
    overlap = SEGMENTATION.statistics(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 1, 1]), torch.ones(4) > 0, 3)
    assert SEGMENTATION.measures(overlap)["miou"] == pytest.approx((1 / 2 + 2 / 3) / 2)


def test_distortion_by_hand():
    clean = torch.tensor([[[0.0, 0, 0], [10, 0, 0]]])
    found = distortion(torch.tensor([[[0.0, 3, 4], [10, 0, 0]]]), clean)
    expected = {"l2": 5, "max_shift": 5, "max_coordinate": 4, "changed": 1, "chamfer": 25, "hausdorff": 25}
    assert {name: value.item() for name, value in found.items()} == expected
    removed = distortion(clean[:, 1:], clean)
    assert (removed["changed"], removed["l2"], removed["hausdorff"]) == (1, 0, 100)


def test_adam_is_torchs():
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    adam, reference = Adam(0.1), torch.optim.Adam([theirs], 0.1)
    for gradient in torch.linspace(-1, 2, 30).view(6, 5):
        ours, theirs.grad = adam.step(ours, gradient), gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())
