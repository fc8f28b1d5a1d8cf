"""What every registered attack must do."""

import pytest
import torch

import pointnudge as pn
from pointnudge.attacks import matched_noise
from tests.toys import Extent, Sides, Tiny, clouds, extent_clouds

ATTACKS = pn.Attack.registered()
every_attack = pytest.mark.parametrize("name", ATTACKS)


def short(name, steps=3):
    settings = {"steps": steps, "rounds": 2, "pool": 12}
    return ATTACKS[name](**{key: value for key, value in settings.items() if key in ATTACKS[name].defaults()})


def test_the_fixed_names_exist():
    papers = "nudge nudge-de noise gradient attach detach clusters objects 3d-adv knn advpc aof"
    ours = "ss-3d-adv ss-knn ss-advpc ss-aof sparse-search query-search multiview"
    assert set(ATTACKS) == {*papers.split(), *ours.split()}


@every_attack
@pytest.mark.parametrize("targets", [None, 2])
def test_budget_verdict_and_untouched_inputs(name, targets):
    model, points, labels = Tiny(), clouds(3, 120).requires_grad_(), torch.tensor([0, 1, 3])
    weights = {key: value.clone() for key, value in model.state_dict().items()}
    budget = pn.Budget(points=7, radius=0.02, box=0.015, l2=[0.04, 0.03, 0.0])
    result = pn.attack(pn.Victim(model), points, labels, short(name), budget=budget, targets=targets)

    assert torch.equal(points, clouds(3, 120)) and points.grad is None and not result.points.requires_grad
    assert model.training and all(p.requires_grad and p.grad is None for p in model.parameters())
    assert all(torch.equal(value, weights[key]) for key, value in model.state_dict().items())
    assert result.points.isfinite().all()
    size, clean = result.points.shape[1], points.detach()
    origin = clean[torch.arange(3)[:, None], torch.cdist(result.points.double(), clean.double()).argmin(2)]
    if size >= 120:
        origin[:, :120] = clean
    shift = result.points - origin
    assert (shift[:, :120].any(2).sum(1) + abs(size - 120)).max() <= 7
    assert shift.norm(dim=2).max() <= 0.02 and shift.abs().max() <= 0.015
    assert (shift.norm(dim=(1, 2)) <= budget.l2).all()
    fresh = model.eval()(result.points).argmax(1)
    assert torch.equal(result.success, fresh != labels if targets is None else fresh == targets)


@every_attack
def test_a_cloud_depends_on_the_seed_and_itself_alone(name):
    points, labels = extent_clouds(3)
    victim, method, budget = pn.Victim(Extent()), short(name), pn.Budget(points=6, radius=0.05)
    whole, again = (pn.attack(victim, points, labels, method, budget=budget, seed=4) for _ in range(2))
    alone = pn.attack(victim, points[2:], labels[2:], method, budget=budget, seed=4)
    assert torch.equal(whole.points, again.points)
    torch.testing.assert_close(alone.points[0], whole.points[2], atol=1e-4, rtol=0)


@every_attack
def test_queries_are_counted_exactly(name):
    model = Extent()
    result = pn.attack(pn.Victim(model), *extent_clouds(2), short(name), budget=pn.Budget(points=3, radius=0.3))
    assert result.queries.sum() == model.rows


@pytest.mark.parametrize("name", [name for name in ATTACKS if name != "noise"])
def test_beats_noise_where_the_optimum_is_known(name):
    """The lead is 0.04, so moving the two longest spikes by 0.02 each, and no less, fools the model."""
    points, labels = extent_clouds(4, gap=0.04)
    victim, method = pn.Victim(Extent()), short(name, 60)
    budget = pn.Budget(points=12 if method.changes == "adds" else 3, radius=0.3 if method.access == "query" else 0.1)
    if "advpc" in name:  # the auto-encoder's gradient is dense, so it gets a dense budget
        budget = pn.Budget(radius=0.03)
    if "knn" in name:
        method = method.changed(chamfer_weight=0.1, knn_weight=0.1, rate=0.003)
    result = pn.attack(victim, points, labels, method, budget=budget)
    noise = pn.attack(victim, points, labels, "noise", budget=budget)
    assert result.success.sum() >= 3 > noise.success.sum()
    assert (victim.predict(*matched_noise(result)) != labels).sum() < 3
    if method.changes == "moves":
        assert not pn.attack(victim, points, labels, short(name), budget=pn.Budget(radius=0.019)).success.any()


@every_attack
def test_unequal_sizes_and_extra_channels_save_and_reload(name, tmp_path):
    victim, points, lengths = pn.Victim(Tiny(channels=6)), clouds(3, 130, 6), torch.tensor([130, 110, 130])
    result = pn.attack(victim, points, None, short(name, 2), budget=pn.Budget(points=6, radius=0.2), lengths=lengths)
    result.save(tmp_path / "result.npz")
    loaded, data = pn.Result.load(tmp_path / "result.npz"), pn.load_data(tmp_path / "result.npz")
    assert torch.equal(loaded.points, result.points) and loaded.attack == result.attack
    assert torch.equal(victim.predict(data.points, data.lengths), result.predictions)
    assert torch.equal(data.lengths - lengths, (data.lengths - lengths)[:1].expand(3))
    if ATTACKS[name].changes != "removes":
        assert torch.equal(result.points[1, :110, 3:], points[1, :110, 3:])


@every_attack
def test_segmenters_are_attacked_or_refused(name):
    victim, points, method = pn.Victim(Sides()), clouds(2, 120), short(name, 8)
    if not method.segments or method.changes != "moves":
        with pytest.raises(pn.PointnudgeError, match="cannot attack a segmenter"):
            pn.attack(victim, points, None, method, budget=pn.Budget(points=9))
        return
    budget = pn.Budget(points=60, radius=0.5)
    if "knn" in name:
        method = method.changed(rate=0.01)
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
