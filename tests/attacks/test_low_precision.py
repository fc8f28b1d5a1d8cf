"""The default search, in bfloat16 and int8, against float32 on the shipped networks."""

import pytest
import torch

import pointnudge as pn
from pointnudge import ops
from pointnudge.goal import Goal

pytestmark = pytest.mark.skipif(not ops.has_bfloat16(torch.device("cpu")), reason="this CPU searches in float32")


@pytest.mark.parametrize("name", ["pointnet", "pointnet2", "dgcnn", "pointconv"])
def test_gradients_point_the_same_way(name):
    victim, data = pn.load_model(name, device="cpu"), pn.load_data(limit=4)

    def gradient(low):
        points = data.points.clone().requires_grad_()
        with ops.low_precision(low):
            return torch.autograd.grad(Goal(data.labels).margin(victim(points)).sum(), points)[0].flatten(1)

    low, exact = gradient(True), gradient(False)
    assert not torch.equal(low, exact)
    assert torch.cosine_similarity(low, exact).mean() > 0.8
    assert 0.8 < low.norm() / exact.norm() < 1.25


@pytest.mark.parametrize(
    ("spec", "budget"),
    [
        ("3d-adv:steps=12,rounds=1,weight=0", pn.Budget(radius=0.07)),
        ("sparse-search:rounds=1,steps=6,probes=4", pn.Budget(points=4, radius=0.4)),
    ],
)
def test_searches_fool_as_many(spec, budget):
    victim, points = pn.load_model("pointnet", device="cpu"), pn.load_data(limit=16, points=512).points
    low, exact = (pn.attack(victim, points, None, spec + end, budget=budget) for end in ("", ",bfloat16=false"))
    assert not torch.equal(low.points, exact.points)
    assert 4 <= exact.success.sum() < 16  # a budget at which a weaker search would show
    assert low.success.sum() >= exact.success.sum() - 1
