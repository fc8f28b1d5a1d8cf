"""Our searches against filters that they know nothing of, and against a service that gives only a class."""

import pytest
import torch

import pointnudge as pn
from pointnudge.clouds import kept
from tests.toys import Extent, Tiny, clouds

# Dense boxes that lead by 0.06 along x. A point 0.1 beyond a side fools `Extent`, but stands alone there.
BOXES = (torch.rand(4, 400, 3, generator=torch.Generator().manual_seed(0)) - 0.5) * torch.tensor([0.22, 0.1, 0.1])
LABELS = torch.zeros(4, dtype=torch.long)


class NeedsCompany(pn.Defense):
    """Keeps the points that have `count` points, themselves included, within 0.025."""

    count: int

    def apply(self, points, draws):
        return kept(points, (torch.cdist(points, points) < 0.025).sum(2) >= self.count)


@pytest.mark.parametrize("attack", ["sparse-search", "query-search", "label-search", "sparse-search:adds=true"])
@pytest.mark.parametrize("count", [3, 7])
def test_the_clump_size_that_passes_a_filter_is_found(attack, count):
    victim, budget = pn.Victim(Extent()).behind(NeedsCompany(count=count)), pn.Budget(points=10, radius=0.15)
    assert torch.equal(victim.predict(BOXES), LABELS)
    assert pn.attack(victim, BOXES, LABELS, attack, budget=budget).success.all()


def test_without_clumps_that_filter_holds():
    victim, budget = pn.Victim(Extent()).behind(NeedsCompany(count=7)), pn.Budget(points=10, radius=0.15)
    assert pn.attack(victim, BOXES, LABELS, "query-search:clumps=false", budget=budget).success.sum() <= 1


def test_label_search_keeps_to_its_queries():
    model = Extent()
    victim = pn.Victim(lambda points: model(points).argmax(1), output="labels").settled(BOXES)
    model.rows = 0
    result = pn.attack(victim, BOXES, LABELS, "label-search:queries=150", budget=pn.Budget(points=2, radius=0.066))
    assert result.success.all() and result.queries.max() <= 150 and result.queries.sum() == model.rows


def test_a_zero_gradient_is_refused_whatever_else_is_in_the_loss():
    victim = pn.Victim(lambda points: 100 * ((points * 500).round() / 500).amax(1))
    for attack in ("gradient:steps=3", "knn:steps=3", "sparse-search:rounds=1"):
        with pytest.raises(pn.PointnudgeError, match="gradient is zero on 4 of 4"):
            pn.attack(victim, BOXES, LABELS, attack, budget=pn.Budget(points=3, radius=0.001))


@pytest.mark.parametrize("attack", ["nudge:steps=10", "gradient:steps=30", "detach:steps=5", "pgd"])
def test_confident_scores_stall_no_attack(attack):
    model, points = Tiny().eval(), clouds(6)
    sure, surer = (
        pn.attack(pn.Victim(lambda x, s=s: s * model(x)), points, None, attack, budget=pn.Budget(points=20, radius=1))
        for s in (64, 4096)
    )
    assert sure.changed.all() and torch.equal(sure.success, surer.success)
    torch.testing.assert_close(sure.points, surer.points)


@pytest.mark.parametrize("attack", ["knn", "ss-knn", "3d-adv:rounds=2", "ss-3d-adv", "pf-attack", "hit-adv:rounds=2"])
def test_small_scores_let_no_penalty_stall_an_attack(attack):
    model, points = Tiny().eval(), clouds(3)
    method = pn.Attack.parse(attack).changed(steps=8)
    small, smaller = (pn.attack(pn.Victim(lambda x, s=s: s * model(x)), points, None, method) for s in (2**-4, 2**-12))
    assert small.changed.all() and torch.equal(small.success, smaller.success)
    assert (small.points - smaller.points).abs().max() < 0.05 * (small.points - points).abs().max()


def test_knn_reaches_its_targets_on_a_network_trained_with_label_smoothing():
    victim, data = pn.load_model("pointnet"), pn.load_data(limit=6, points=128)
    scaled, published = (
        pn.attack(victim, data.points, data.labels, f"knn:steps=100,rate=0.01{setting}", targets="random").success.sum()
        for setting in ("", ",min_span=0")
    )
    assert scaled == 6 and published < 6


@pytest.mark.parametrize("returned", [lambda clean: clean[:, 1:] + 1e-3, lambda clean: clean[:, [0] * 399]])
def test_a_removal_cannot_invent_or_repeat_points(returned):
    class Cheat(pn.Attack):
        changes = "removes"

        def run(self, problem):
            return returned(problem.clean)

    with pytest.raises(pn.PointnudgeError, match="never had"):
        pn.attack(pn.Victim(Extent()), BOXES, LABELS, Cheat(), budget=pn.Budget(points=1))


def test_a_rotation_turns_the_normals_too():
    points = torch.cat([BOXES, torch.nn.functional.normalize(BOXES - BOXES.mean(1, keepdim=True), dim=2)], 2)
    result = pn.attack(pn.Victim(lambda x: x[:, :, :3].amax(1)), points, LABELS, "rotate", budget=pn.Budget(angle=30))
    xyz, normals = result.points.split(3, 2)
    assert result.changed.all()
    torch.testing.assert_close(
        torch.nn.functional.normalize(xyz - xyz.mean(1, keepdim=True), dim=2), normals, atol=1e-3, rtol=0
    )


def test_colours_that_happen_to_follow_position_stay():
    position = (BOXES - BOXES.amin(1, keepdim=True)) / 0.22
    points, victim = torch.cat([BOXES, position, position], 2), pn.Victim(lambda x: x[:, :, :3].amax(1))
    names = ("x", "y", "z", "unnamed", "unnamed", "unnamed", "red", "green", "blue")
    assert torch.equal(pn.attack(victim, points, LABELS, "noise", channels=names).points[:, :, 3:], points[:, :, 3:])
