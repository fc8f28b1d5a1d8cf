import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.attacks.noise import matched_noise
from pointnudge.auditing.suite import standard_threats
from pointnudge.auditing.threats import parsed
from pointnudge.boxes import distance_to
from pointnudge.detection import object_of, own_points

DENSE = "gradient:loss=margin,step=point,momentum=0.5,stop=true,steps=12,epsilon=0.2"


def rows(cloud):
    return {tuple(row) for row in cloud.tolist()}


def test_the_pillar_detector_finds_the_cars(pillars, cars):
    assert pillars.predict(cars.points).tolist() == [0] * 4


def test_gradients_through_pillars_hide_cars_that_noise_does_not(pillars, cars):
    result = pn.attack(pillars, cars.points[2:], None, DENSE, budget=pn.Budget(radius=0.4))
    assert result.success.all() and (pillars.predict(result.points) == 1).all()
    assert (pillars.predict(*matched_noise(result)) == 0).all()


def test_a_detector_without_gradients_falls_to_queries(pillars, cars):
    black_box = pn.Detector(lambda scan: [each.numpy() for each in pillars.detector(torch.tensor(np.asarray(scan)))])
    with pytest.raises(pn.PointnudgeError, match="no gradient"):
        pn.attack(black_box, cars.points[:1], None, DENSE)
    method, budget = "query-search:adds=true,steps=40", pn.Budget(points=60, radius=1)
    result = pn.attack(black_box, cars.points[:2], None, method, budget=budget)
    assert result.success.any() and not result.gradients.any()
    assert torch.equal(result.success, pillars.predict(*result.clouds) == 1)


@pytest.mark.parametrize(
    ("method", "budget", "growth"),
    [
        ("gradient:steps=2,epsilon=0.1", {"radius": 0.1}, 0),
        ("sparse-search:adds=true,rounds=1,probes=1,steps=1", {"points": 5, "radius": 1}, 5),
        ("remove-search:steps=1", {"points": 5}, -5),
    ],
)
def test_attacks_and_their_noise_change_only_the_object(pillars, cars, method, budget, growth):
    example = cars.points[0]
    result = pn.attack(pillars, example[None], None, method, budget=pn.Budget(**budget))
    for changed in (result.points[0], matched_noise(result).points[0]):
        assert len(changed) == len(example) + growth and rows(changed) != rows(example)
        assert rows(example[~own_points(example)]) <= rows(changed)
        new = torch.tensor(list(rows(changed) - rows(example))).view(-1, example.shape[1])
        assert (distance_to(new[:, :3], object_of(example)[0]) <= 0.1 + budget.get("radius", 0)).all()


def test_a_budget_may_have_more_points_than_the_object(pillars, cars):
    result = pn.attack(pillars, cars.points[1:2], None, "remove-search:steps=1", budget=pn.Budget(points=500))
    assert result.changed == own_points(cars.points[1]).sum() - 1 and result.success


def test_a_crop_guides_the_search_but_the_whole_scan_decides(cars):
    """This detector needs the far end of the street, so on a crop every car seems hidden."""
    box, sizes = object_of(cars.points[0])[0], []

    def far_sighted(scan):
        sizes.append(len(scan))
        return box[None], 0.9 * (scan[:, 0].max() - 22).sigmoid()

    result = pn.attack(pn.Detector(far_sighted, context=2), cars.points[:1], None, "query-search:steps=2")
    assert not result.success and min(sizes) < sizes[-1] == cars.points.shape[1]


def test_a_cap_on_queries_holds_over_both_aims(pillars, cars):
    result = pn.attack(
        pillars, cars.points[:1], None, "query-search:queries=12", budget=pn.Budget(points=1, radius=0.01)
    )
    assert 8 < result.queries <= 12


def test_a_defence_sees_the_whole_scan_during_an_attack(pillars, cars):
    sizes = set()

    class Watching(pn.Defense):
        def apply(self, points, draws):
            sizes.add(points.shape[1])
            return pn.Clouds(points)

    result = pn.attack(pillars.behind(Watching()), cars.points[3:], None, DENSE, budget=pn.Budget(radius=0.4))
    assert result.success.all() and sizes == {cars.points.shape[1]}


def test_targets_and_turns_are_refused(pillars, cars):
    with pytest.raises(pn.PointnudgeError, match="cannot turn"):
        pn.attack(pillars, cars.points, None, "rotate")
    with pytest.raises(pn.PointnudgeError, match="takes no targets"):
        pn.attack(pillars, cars.points, None, DENSE, targets="random")


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("threat", standard_threats("detection").values(), ids=lambda threat: threat.name)
def test_every_standard_attack_copes_with_an_object_of_very_few_points(cars, threat, count):
    example, own = cars.points[0], own_points(cars.points[0])
    example, box = torch.cat([example[~own], example[own][:count]]), object_of(example)[0]
    detector = pn.Detector(lambda scan: (box[None], 0.9 + scan[:, :3].mean().sin() / 20))
    budget = threat.budgets["large"]
    for method in parsed([*threat.attacks, *threat.fallback], budget):
        result = pn.attack(detector, example[None], None, method.changed(steps=1), budget=budget)
        assert not result.success and result.changed <= (budget.points if method.changes == "adds" else count)
        assert matched_noise(result).points.shape == result.points.shape
