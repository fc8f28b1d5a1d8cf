import numpy as np
import pytest
import torch
from torch import nn

import pointnudge as pn
from tests.toys import Sides, Tiny, clouds

POINTS, BASE = clouds(), Tiny().eval()
EXPECTED = BASE(POINTS).log_softmax(1).detach()


class Wrapped(nn.Module):
    def __init__(self, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.inner, self.before, self.after = Tiny(), before, after

    def forward(self, x):
        return self.after(self.inner(self.before(x)))


class Flat(Wrapped):
    def forward(self, pos, batch):
        return self.inner(pos.view(int(batch.max()) + 1, -1, 3))


class Features(Flat):
    def forward(self, x, pos, batch):
        assert x is None
        return super().forward(pos, batch)


class OfData(Flat):
    def forward(self, data):
        return super().forward(data.pos, data.batch)


def wide(y):
    return y.repeat(1, 9)


MODELS = {
    "training mode": Tiny,
    "channels first": lambda: Wrapped(lambda x: x.mT),
    "log-probabilities": lambda: Wrapped(after=lambda y: y.log_softmax(1)),
    "probabilities": lambda: Wrapped(after=lambda y: y.softmax(1)),
    "tuple": lambda: Wrapped(after=lambda y: (y, torch.eye(3).expand(len(y), 3, 3), None)),
    "tuple with features": lambda: Wrapped(after=lambda y: (y, wide(y))),
    "features first": lambda: Wrapped(after=lambda y: (wide(y), y.log_softmax(1))),
    "dict": lambda: Wrapped(after=lambda y: {"embedding": wide(y), "logit": y}),
    "float64": lambda: Tiny().double(),
    "float16": lambda: Tiny().half(),
    "flat": Flat,
    "flat with features": Features,
    "data object": OfData,
    "exported": lambda: torch.export.export(
        Tiny().eval(), (POINTS,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    ).module(),
    "changes its input": lambda: Wrapped(lambda x: x.mul_(2) / 2),
    "function": lambda: lambda x: BASE(x),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_as_users_have_them(name):
    points = POINTS.clone().requires_grad_()
    scores = pn.Victim(MODELS[name]())(points)
    torch.testing.assert_close(scores.log_softmax(1), EXPECTED, atol=3e-3 if "16" in name else 1e-5, rtol=0)
    assert torch.autograd.grad(scores[:, 0].sum(), points)[0].any()
    assert torch.equal(points, POINTS)


def test_extra_channels_are_dropped_or_used():
    points = torch.cat([POINTS, POINTS.flip(2)], 2)
    torch.testing.assert_close(pn.Victim(Tiny())(points), BASE(POINTS))
    torch.testing.assert_close(pn.Victim(Tiny(channels=6))(points), Tiny(channels=6).eval()(points))
    with pytest.raises(pn.PointnudgeError, match="3 channels"):
        pn.Victim(Tiny(channels=6))(POINTS)


def test_ambiguous_outputs_name_the_setting():
    both, one = Wrapped(after=lambda y: (wide(y), y)), Wrapped(after=lambda y: y[:, 0])
    with pytest.raises(pn.PointnudgeError, match="set select"):
        pn.Victim(both)(POINTS)
    torch.testing.assert_close(pn.Victim(both, select=1)(POINTS), BASE(POINTS))
    with pytest.raises(pn.PointnudgeError, match="set output"):
        pn.Victim(one)(POINTS)
    assert torch.equal(pn.Victim(one, output="logits").predict(POINTS), (BASE(POINTS)[:, 0] > 0).long())


def test_numpy_function_serves_query_attacks_only():
    victim = pn.Victim(lambda x: np.asarray(x).max(1))
    assert pn.attack(victim, POINTS, None, "query-search", budget=pn.Budget(points=1, radius=2)).success.all()
    with pytest.raises(pn.PointnudgeError, match="no gradient"):
        pn.attack(victim, POINTS, None, "nudge:steps=1")


def test_segmenters_in_either_axis_order():
    class Transposed(Sides):
        def forward(self, x):
            return super().forward(x.mT).mT

    torch.testing.assert_close(pn.Victim(Transposed(), channels_first=True)(POINTS), Sides()(POINTS))


def test_a_module_never_sees_padding():
    lengths, seen = torch.tensor([64, 9, 30, 9]), []
    scores = pn.Victim(Wrapped(lambda x: seen.append(x.shape[1]) or x))(POINTS, lengths)
    assert set(seen) == {9, 30, 64}
    torch.testing.assert_close(scores, torch.cat([BASE(p[None, :n]) for p, n in zip(POINTS, lengths, strict=True)]))


def test_the_model_is_untouched_even_after_an_error():
    model = Wrapped(after=lambda y: 1 / 0)
    model.inner.each.eval()
    model.inner.head[2].bias.requires_grad_(False)

    def state():
        return [m.training for m in model.modules()], [p.requires_grad for p in model.parameters()]

    before = state()
    with pytest.raises(pn.PointnudgeError, match="ZeroDivisionError"):
        pn.Victim(model)(POINTS)
    assert state() == before


@pytest.mark.parametrize("noise", [lambda x: torch.randn_like(x), lambda x: np.random.normal()])
def test_a_random_models_draws_belong_to_the_cloud(noise):
    victim, state = pn.Victim(Wrapped(lambda x: x + noise(x))), torch.get_rng_state()
    scores = victim(POINTS)
    assert victim.random and torch.equal(torch.get_rng_state(), state)
    assert torch.equal(victim(POINTS.flip(0)[:2]), scores.flip(0)[:2])
    assert not torch.equal(victim(POINTS, seed=1), scores)


def test_a_random_victim_is_judged_by_majority():
    victim = pn.Victim(lambda x: torch.tensor([[0.7, 0.0]]) + torch.randn(len(x), 2), passes=101)
    assert not victim.predict(clouds(12, 4)).any()


def test_nan_is_no_prediction():
    points = POINTS.clone()
    points[1, 0, 0] = torch.nan
    assert pn.load_model("pointnet").predict(points)[1] == -1
    broken = pn.Victim(lambda x: x.amax(1) * torch.nan)
    assert not pn.attack(broken, POINTS, [1, 1, 1, 1], "noise").success.any()


def test_restriction_and_ensemble():
    points, whole = pn.load_data(limit=2).points, pn.load_model("pointnet")
    ten = pn.load_model("pointnet", classes="modelnet10")
    assert torch.equal(ten(points)[:, 2], whole(points)[:, whole.classes.index("chair")])
    mean = (whole(points).log_softmax(1) + pn.load_model("pointnet-b")(points).log_softmax(1)) / 2
    torch.testing.assert_close(pn.load_model("pointnet+pointnet-b")(points), mean)
