import pytest
import torch

import pointnudge as pn
from pointnudge.clouds import Clouds


@pytest.mark.parametrize("count", [1, 10])
def test_moving_few_points_gives_the_full_passes_scores_and_gradient(count):
    victim, clean = pn.load_model("pointnet", device="cpu"), pn.load_data(limit=3, points=300).points
    cache = victim.pooling_cache(clean, count)
    moved = clean.norm(dim=2).topk(count).indices  # these win many channels, which others must take over
    moved[0, -1] = moved[0, 0]
    rows = torch.arange(3)[:, None]
    points = clean.clone()
    points[rows, moved] = points[rows, moved] * torch.tensor([0.1, 1.4, -0.7])
    points.requires_grad_()
    quick, full = victim.scores_after_moving(points, cache, moved), victim.scores(Clouds(points), torch.zeros(3))
    torch.testing.assert_close(quick, full, atol=1e-4, rtol=1e-4)
    found, expected = (torch.autograd.grad(each[:, 0].sum(), points)[0][rows, moved] for each in (quick, full))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert expected.abs().sum() > 0


def test_only_a_bare_pointnet_takes_the_shortcut():
    clean = pn.load_data(limit=1).points
    assert pn.load_model("pointnet").behind("sor").pooling_cache(clean, 1) is None
    assert pn.load_model("pointnet").pooling_cache(clean, 150) is None
    assert pn.load_model("dgcnn").pooling_cache(clean, 1) is None
