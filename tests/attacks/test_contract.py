"""What every registered attack must do. Nothing here knows an attack by name, so a new one is tested as it is."""

import pytest
import torch

import pointnudge as pn
from tests.attacks.contests import ATTACKS, contest_for, fitting, short
from tests.toys import Extent, Sides, Tiny, clouds, extent_clouds

every_attack = pytest.mark.parametrize("name", ATTACKS)
every_search = pytest.mark.parametrize("name", [name for name in ATTACKS if ATTACKS[name].access != "none"])


class Idle(pn.Attack):
    def run(self, problem):
        return problem.clean


def test_released_names_stay():
    papers = "nudge nudge-de noise gradient attach detach clusters objects 3d-adv knn advpc aof"
    ours = "ss-3d-adv ss-knn ss-advpc ss-aof sparse-search query-search multiview"
    assert set(ATTACKS) >= {*papers.split(), *ours.split()}


def assert_within(budget, points, clean):
    if budget.angle is not None:
        after, before = (each - clean.mean(1, keepdim=True) for each in (points, clean))
        torch.testing.assert_close(after @ after.mT, before @ before.mT)
        assert torch.cosine_similarity(after, before, dim=2).min().acos().rad2deg() <= budget.angle + 0.01
        return
    size, count = points.shape[1], clean.shape[1]
    origin = clean[torch.arange(len(clean))[:, None], torch.cdist(points.double(), clean.double()).argmin(2)]
    if size >= count:
        origin[:, :count] = clean
    shift = points - origin
    assert (shift[:, :count].any(2).sum(1) + abs(size - count)).max() <= budget.points
    assert shift.norm(dim=2).max() <= budget.radius and shift.abs().max() <= budget.box
    assert (shift.norm(dim=(1, 2)) <= budget.l2).all()


@every_attack
@pytest.mark.parametrize("targets", [None, 2])
def test_budget_verdict_and_untouched_inputs(name, targets):
    model, points, labels = Tiny(), clouds(3, 120).requires_grad_(), torch.tensor([0, 1, 3])
    weights = {key: value.clone() for key, value in model.state_dict().items()}
    budget = fitting(name, pn.Budget(points=7, radius=0.02, box=0.015, l2=[0.04, 0.03, 0.0]))
    result = pn.attack(pn.Victim(model), points, labels, short(name), budget=budget, targets=targets)

    assert torch.equal(points, clouds(3, 120)) and points.grad is None and not result.points.requires_grad
    assert model.training and all(p.requires_grad and p.grad is None for p in model.parameters())
    assert all(torch.equal(value, weights[key]) for key, value in model.state_dict().items())
    assert_within(budget, result.points, points.detach())
    fresh = model.eval()(result.points).argmax(1)
    assert torch.equal(result.success, fresh != labels if targets is None else fresh == targets)


@every_attack
def test_a_cloud_depends_on_the_seed_and_itself_alone(name):
    points, labels = extent_clouds(3)
    victim, method, budget = pn.Victim(Extent()), short(name), fitting(name, pn.Budget(points=6, radius=0.05))
    whole, again = (pn.attack(victim, points, labels, method, budget=budget, seed=4) for _ in range(2))
    alone = pn.attack(victim, points[2:], labels[2:], method, budget=budget, seed=4)
    assert torch.equal(whole.points, again.points)
    torch.testing.assert_close(alone.pair(0)[1], whole.pair(2)[1], atol=1e-4, rtol=0)


@every_attack
def test_queries_are_counted_and_access_is_as_declared(name):
    model, method, budget = Extent(), short(name), fitting(name, pn.Budget(points=3, radius=0.3))
    victim, model.rows = pn.Victim(model).settled(extent_clouds(2)[0]), 0
    result = pn.attack(victim, *extent_clouds(2), method, budget=budget)
    assert result.queries.sum() == model.rows
    assert method.access == "white-box" or not result.gradients.any()
    assert method.access != "none" or result.queries.tolist() == [1, 1]


@every_search
def test_defaults_fool_the_toy(name):
    """Attacks without gradients get their whole schedule; the others get 60 steps."""
    method = short(name, 60, 1) if ATTACKS[name].access == "white-box" else ATTACKS[name]
    assert contest_for(name).fooled_by(method) >= 0.75


@pytest.mark.parametrize("contest", list(dict.fromkeys(map(contest_for, ATTACKS))), ids=lambda each: str(each.budget))
def test_doing_nothing_and_noise_do_not_fool_the_toys(contest):
    assert contest.fooled_by(Idle()) == 0
    assert contest.budget.angle is not None or contest.fooled_by("noise", count=40) < 0.2


@every_attack
def test_unequal_sizes_and_extra_channels_save_and_reload(name, tmp_path):
    victim, points, lengths = pn.Victim(Tiny(channels=6)), clouds(3, 130, 6), torch.tensor([130, 110, 130])
    budget = fitting(name, pn.Budget(points=6, radius=0.2))
    result = pn.attack(victim, points, None, short(name, 2, 1), budget=budget, lengths=lengths)
    result.save(tmp_path / "result.npz")
    loaded, data = pn.Result.load(tmp_path / "result.npz"), pn.load_data(tmp_path / "result.npz")
    assert torch.equal(loaded.points, result.points) and loaded.attack == result.attack
    assert torch.equal(victim.predict(data.points, data.lengths), result.predictions)
    least, most = {"moves": (0, 0), "adds": (0, 6), "removes": (-6, 0)}[ATTACKS[name].changes]
    assert least <= (data.lengths - lengths).min() and (data.lengths - lengths).max() <= most
    if ATTACKS[name].changes != "removes":
        assert torch.equal(result.points[1, :110, 3:], points[1, :110, 3:])


@every_attack
def test_segmenters_are_attacked_or_refused(name):
    victim, points, method = pn.Victim(Sides()), clouds(2, 120), short(name, 12, 1)
    budget = fitting(name, pn.Budget(points=120, radius=0.5) if method.changes == "moves" else pn.Budget(points=9))
    if not method.segments or method.changes != "moves":
        with pytest.raises(pn.PointnudgeError, match="cannot attack a segmenter"):
            pn.attack(victim, points, None, method, budget=budget)
        return
    for targets in (None, 1):
        result = pn.attack(victim, points, None, method, budget=budget, targets=targets)
        assert result.success.shape == (2, 120) and (result.predictions != result.labels).any()


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("nudg", {}, "did you mean 'nudge'"),
        ("nudge:step=3", {}, "did you mean 'steps'"),
        ("nudge:steps=-1", {}, "steps"),
        ("nudge:steps", {}, "key=value"),
        ("nudge", {"targets": 0}, "equals its label"),
        ("nudge", {"budget": pn.Budget(points=999)}, "points=999"),
        ("nudge", {"budget": pn.Budget(l2=[1.0])}, "1 values for 6 clouds"),
        ("attach", {"budget": pn.Budget(radius=0.1)}, "needs points"),
        ("detach", {"budget": pn.Budget(points=160)}, "points=160"),
        ("noise", {"budget": pn.Budget(points=3)}, "needs a radius"),
        ("aof:modes=160", {}, "modes=160"),
        ("ss-knn:scale_low=2", {}, "scale_low"),
    ],
)
def test_nonsense_is_refused_before_any_pass(spec, settings, message):
    model = Extent()
    with pytest.raises(pn.PointnudgeError, match=message) as error:
        pn.attack(pn.Victim(model), *extent_clouds(), spec, **settings)
    assert model.rows == 0 and "\n" not in str(error.value)


def test_a_users_attack_is_held_to_the_budget_and_works_under_no_grad(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pointnudge as pn\n"
        "class Push(pn.Attack):\n"
        "    by: float = 1.0\n"
        "    def run(self, problem):\n"
        "        return problem.clean + self.by\n"
    )
    victim, (points, labels) = pn.Victim(Extent()), extent_clouds()
    result = pn.attack(victim, points, labels, f"{tmp_path}/mine.py:Push:by=5", budget=pn.Budget(points=2, box=0.1))
    assert result.changed.tolist() == [2] * 6 and result.max_coordinate.max() <= 0.1
    with torch.inference_mode():
        assert pn.attack(victim, points.clone(), labels.clone(), "nudge:steps=3").success.all()
