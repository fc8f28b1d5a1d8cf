import pytest
import torch
from torch import nn

import pointnudge as pn
from pointnudge.api.hardening import harden
from pointnudge.channels import XYZ
from pointnudge.training.adversaries import QUICK, Batch, perturbed
from pointnudge.training.hardening import hardening_recipe
from tests.toys import Extent, Sides, clouds, extent_data

BUDGETS = {
    "dense": pn.Budget(radius=0.05),
    "few-point": pn.Budget(points=3, radius=0.25),
    "add": pn.Budget(points=3, radius=0.25),
    "remove": pn.Budget(points=3),
    "rotate": pn.Budget(angle=20),
}


class Shortcut(nn.Module):
    """Takes (B, 3, N). It goes by a tiny offset along z, where one along x, 50 times as large, says the same."""

    def __init__(self):
        super().__init__()
        self.scores, self.unused = nn.Linear(3, 2), nn.Linear(32, 32)
        self.scores.weight.data, self.scores.bias.data = torch.tensor([[0.0, 0, -9], [0, 0, 9]]), torch.zeros(2)

    def forward(self, points):
        return self.scores(points.mean(2))


def offset_clouds(count=60, unit=1.0):
    labels, points = torch.arange(count) % 2, clouds(count, 48)
    offsets = (2 * labels - 1)[:, None, None] * torch.tensor([0.5, 0, 0.01])
    return pn.Dataset(unit * (points - points.mean(1, keepdim=True) + offsets), labels)


@pytest.mark.parametrize("unit", [1.0, 1000.0])
def test_the_defaults_make_a_fragile_module_robust_in_any_unit(unit, tmp_path):
    model = Shortcut()
    model.scores.weight.data /= unit
    first = model.scores.weight.clone()
    result = harden(model, offset_clouds(unit=unit), out=tmp_path / "hard.pt")
    assert (result.before.robust_accuracy.value, result.after.robust_accuracy.value) == (0, 1)
    assert result.after.robust_accuracy.total == 12 and torch.equal(model.scores.weight, first)
    model.load_state_dict(torch.load(tmp_path / "hard.pt"))
    assert torch.equal(model.scores.weight, result.victim.model.scores.weight)
    assert [path.name for path in tmp_path.iterdir()] == ["hard.pt"]


def test_an_interrupted_hardening_ends_the_same(tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    data, seen, settings = offset_clouds(20), [], {"epochs": 3, "level": "small", "out": tmp_path / "hard.pt"}
    whole = harden(Shortcut(), data, **settings)
    with pytest.raises(KeyboardInterrupt):
        harden(whole.victim, data, on_epoch=interrupt, **settings)
    resumed = harden(whole.victim, data, on_epoch=seen.append, **settings)
    assert [epoch.number for epoch in seen] == [2, 3]
    assert torch.equal(
        resumed.victim.model.scores.weight, harden(whole.victim, data, **settings).victim.model.scores.weight
    )


def test_an_own_threat_is_trained_against_with_its_attack():
    threat = pn.Threat("wide", attacks=["gradient:steps=2,step=l2"], budgets={"medium": pn.Budget(l2=0.12)})
    result = harden(Shortcut(), offset_clouds(20), threats=[threat], rate=0.01, epochs=4)
    assert (result.before.robust_accuracy.value, result.after.robust_accuracy.value) == (0, 1)


def test_what_cannot_be_hardened_is_refused():
    data = offset_clouds(20)
    for model, given, message in [
        (lambda points: points.mean(1)[:, :2], data, "no weights"),
        (Shortcut(), pn.Dataset(data.points), "labelled"),
        (Shortcut(), data.take([0, 1]), "too few"),
    ]:
        with pytest.raises(pn.PointnudgeError, match=message):
            harden(model, given)


def test_clouds_are_turned_and_thinned_only_for_a_model_that_tolerates_it():
    shapes = pn.load_data(limit=8)
    victim = pn.load_model("pointnet")
    recipe, _ = hardening_recipe(victim, shapes.relabelled(victim.classes), {})
    assert recipe.turns and recipe.coarse > 0
    recipe, _ = hardening_recipe(pn.Victim(Extent()), extent_data(48, 1024), {})
    assert not recipe.turns and not recipe.thin and recipe.coarse == 0


def batch_for(model, points):
    scores = model(points.requires_grad_())
    return Batch(model, points, scores.argmax(-1), scores, XYZ, 1.0)


@pytest.mark.parametrize("name", BUDGETS)
def test_a_quick_adversary_keeps_to_its_budget_and_raises_the_loss(name):
    torch.manual_seed(0)
    batch = batch_for(Extent(), 0.1 * clouds(32))
    points, labels = perturbed(batch, name, BUDGETS[name], 2)
    torch.testing.assert_close(BUDGETS[name].project(points, batch.xyz), points, atol=1e-4, rtol=0)
    losses = [nn.functional.cross_entropy(scores, labels) for scores in (batch.scores, batch.model(points))]
    assert losses[1] > 1.2 * losses[0]


@pytest.mark.parametrize("name", QUICK)
def test_each_point_keeps_its_label(name):
    torch.manual_seed(0)
    points = clouds(4, 200)
    points[:, :, 0] = points[:, :, 0].sign()
    changed, labels = perturbed(batch_for(Sides(), points), name, BUDGETS.get(name), 2)
    assert ((changed[:, :, 0] > 0) == labels).float().mean() > 0.94
