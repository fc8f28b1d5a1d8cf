import pytest
import torch

import pointnudge as pn
from pointnudge import ops
from pointnudge.networks.blocks import TrimmedPooling
from tests.toys import clouds


@pytest.mark.parametrize(
    ("count", "first", "last"), [(1, 0, 1), (90, 3, 8), (90, 0, 90), (200, 100, 150), (999, 12, 33)]
)
def test_the_kernel_agrees_with_its_definition(count, first, last):
    x, weight = clouds(3, count, 40).requires_grad_(), clouds(1, 70, 40, seed=1)[0].requires_grad_()
    tuned, plain = ops.trimmed_max(x, weight, first, last), ops.plain.trimmed_max(x, weight, first, last)
    torch.testing.assert_close(tuned, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (x, weight)) for y in (tuned, plain)))


@pytest.mark.parametrize("period", [1, 2, 66, 1000])
def test_repeated_and_ordered_rows_are_ranked_rightly(period):
    x, weight = (torch.arange(1000.0) % period)[None, :, None].repeat(1, 1, 4) / 1000, clouds(1, 70, 4)[0]
    torch.testing.assert_close(ops.trimmed_max(x, weight, 12, 33), ops.plain.trimmed_max(x, weight, 12, 33))


def test_twelve_points_cannot_raise_a_channel_beyond_the_others():
    pooling, points = TrimmedPooling(3, 16), clouds(2, 1024)
    highest = (points @ pooling.weight.T).amax(1)
    points[:, :12] = 1e6
    assert (pooling(points) <= highest).all()
    points[:, 12] = 1e6
    assert (pooling(points) > highest).any()


def test_shares_that_make_no_sense_are_refused():
    with pytest.raises(pn.PointnudgeError, match="shares"):
        TrimmedPooling(3, 16, skip=12, keep=8)


def test_the_robust_pointnet_withstands_shifts_that_fool_the_usual_one():
    shapes, attack = pn.load_data(limit=8), "gradient:loss=margin,step=point,stop=true,steps=8,epsilon=0.03"

    def standing(name):
        victim = pn.load_model(name)
        labels = shapes.relabelled(victim.classes).labels
        return (
            pn.attack(victim, shapes.points, labels, attack, budget=pn.Budget(radius=0.05)).predictions == labels
        ).sum()

    assert standing("pointnet-robust") >= standing("pointnet") + 3
