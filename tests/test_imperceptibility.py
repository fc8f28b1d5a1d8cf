"""The optional metrics, against their definitions written out on distance matrices."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

import pointnudge as pn
from pointnudge import earth_movers, ops
from pointnudge.channels import NORMALS, XYZ
from pointnudge.evaluation.totals import Totals, judge
from pointnudge.imperceptibility import IMPERCEPTIBILITY
from pointnudge.surface import Surface, estimated_normals, normals_of
from pointnudge.task import CLASSIFICATION
from tests.toys import Tiny, clouds

SPHERE = torch.nn.functional.normalize(clouds(1, 400), dim=2)
MOVED = SPHERE + 0.05 * clouds(1, 400, seed=1)


def measured(name, xyz=MOVED, clean=SPHERE):
    return IMPERCEPTIBILITY[name](xyz, Surface(torch.cat([clean, clean], 2), XYZ + NORMALS)).item()


def nearest_others(cloud, k):
    found = (cloud[:, None] - cloud).norm(dim=2).sort()
    return found.values[:, 1 : k + 1], found.indices[:, 1 : k + 1]


def kappa(cloud, normals, k):
    distances, index = nearest_others(cloud, k)
    return (((cloud[index] - cloud[:, None]) * normals[:, None]).sum(2).abs() / distances).mean(1)


def test_normals_are_the_files_or_else_estimated():
    assert (estimated_normals(SPHERE) * SPHERE).sum(2).abs().min() > 0.95
    given = torch.tensor([0.0, 0, 2]).repeat(1, 400, 1)
    given[0, 0] = 0
    normals = normals_of(torch.cat([SPHERE, given], 2), XYZ + NORMALS)
    assert torch.equal(normals[0, 1:], given[0, 1:] / 2) and (normals[0, 0] @ SPHERE[0, 0]).abs() > 0.95


def test_curvature_and_its_spread():
    clean, moved = SPHERE[0], MOVED[0]
    index = torch.cdist(moved, clean).argmin(1)
    expected = (kappa(moved, clean[index], 16) - kappa(clean, clean, 16)[index]).square().mean()
    assert measured("curvature") == pytest.approx(expected.item(), rel=1e-3)
    before, after = (kappa(each, clean, 4)[nearest_others(each, 4)[1]].std(1) for each in (clean, moved))
    assert measured("curvature_spread") == pytest.approx((after - before).norm().item(), rel=1e-3)
    assert [measured(name, SPHERE) for name in ("curvature", "curvature_spread", "emd")] == [0, 0, 0]


def test_knn_distance():
    spacing = nearest_others(MOVED[0], 4)[0].square().mean(1)
    expected = spacing[spacing > spacing.mean() + 1.05 * spacing.std()].sum() / 400
    assert measured("knn_distance") == pytest.approx(expected.item(), rel=1e-4)


def test_uniformity():
    cloud, terms = MOVED[0] / (SPHERE[0] - SPHERE[0].mean(0)).norm(dim=1).max(), []
    for share in (0.016, 0.024, 0.032, 0.04, 0.048):
        size = int(400 * share)
        even = math.sqrt(math.pi * share / size)
        for seed in cloud[ops.farthest_points(cloud[None], 20)[0]]:
            ball = cloud[(cloud - seed).norm(dim=1) <= share**0.5][:size]
            gaps = nearest_others(torch.cat([ball, ball[:1].expand(size - len(ball), 3)]), 2)[0].mean(1)
            terms.append(((gaps - even) ** 2 / even).mean() * (100 * share) ** 2)
    assert measured("uniformity") == pytest.approx(np.mean(terms), rel=1e-3)


def test_emd_is_the_best_matching_and_counts_added_points():
    costs = torch.cdist(MOVED[0].double(), SPHERE[0].double()).numpy()
    assert measured("emd") == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=1e-5)
    one = torch.zeros(1, 1, 3)
    assert measured("emd", torch.cat([one, one + torch.tensor([3.0, 4, 0])], 1), one) == pytest.approx(2.5)


@pytest.mark.parametrize(("xyz", "excess"), [(MOVED, 1.02), (MOVED[:, :333], 2.0)])
def test_emd_in_blocks_is_an_upper_bound_and_close_for_equal_sizes(xyz, excess, monkeypatch):
    exact = measured("emd", xyz)
    monkeypatch.setattr(earth_movers, "_EXACT", 100)
    monkeypatch.setattr(earth_movers, "_BLOCK", 100)
    assert exact <= measured("emd", xyz) < excess * exact


@pytest.mark.parametrize("spec", ["gradient:steps=1", "attach:steps=1", "detach:steps=1"])
def test_results_measure_on_request_and_save_what_was_asked(spec, tmp_path):
    victim, points = pn.Victim(Tiny()), clouds(2, 60)
    result = pn.attack(victim, points, None, spec, budget=pn.Budget(points=5, radius=0.1), lengths=[60, 40])
    alone = pn.attack(victim, points[1:, :40], None, spec, budget=pn.Budget(points=5, radius=0.1))
    for name in IMPERCEPTIBILITY:
        assert 0 < result.measure(name)[1].item() == pytest.approx(alone.measure(name).item(), rel=1e-3)
    result.save(tmp_path / "result.npz", metrics=["emd"])
    with np.load(tmp_path / "result.npz") as saved:
        assert saved["emd"].tolist() == result.measure("emd").tolist() and not {"seconds", "curvature"} & {*saved}
    assert torch.equal(pn.Result.load(tmp_path / "result.npz").measure("curvature"), result.measure("curvature"))


def test_totals_have_only_the_optional_metrics_asked_for():
    victim = pn.Victim(Tiny())
    result = pn.attack(victim, clouds(), None, "gradient:steps=1")
    totals = Totals(CLASSIFICATION, ["curvature"])
    totals.add_attack(result, result.labels, result.labels, judge(victim, result, CLASSIFICATION, 0))
    assert totals.means()["curvature"] == pytest.approx(result.measure("curvature").mean().item())
    assert not {"seconds", "emd"} & totals.means().keys()
    with pytest.raises(pn.PointnudgeError, match="did you mean 'emd'"):
        result.measure("emdd")
