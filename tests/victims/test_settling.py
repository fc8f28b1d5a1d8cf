"""What is measured about a model, so that a verdict is the model's own."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import pointnudge as pn
from pointnudge.clouds import Clouds
from pointnudge.data import MODELNET40
from pointnudge.devices import widest_float
from tests.toys import Tiny, clouds

POINTS, BASE = clouds(), Tiny().eval()


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.inner, self.function = BASE, function

    def forward(self, points):
        return self.function(points)


def said(victim, words):
    return any(words in note for note in victim.notes)


def test_a_modules_own_train_is_called_and_undone():
    class Merging(Tiny):
        def train(self, mode=True):
            self.scale = 3 if mode else 1
            self.head[2].weight.data *= 1 / 1.1 if mode else 1.1
            self.head[2].bias.requires_grad_(mode)
            return super().train(mode)

        def forward(self, points):
            return super().forward(points * self.scale)

    model = Merging()
    model.each.eval()
    weight = model.head[2].weight.detach().clone()
    torch.testing.assert_close(pn.Victim(model)(POINTS), Merging().eval()(POINTS))
    assert torch.equal(model.head[2].weight, weight) and model.head[2].bias.requires_grad
    assert model.training and not model.each.training and not hasattr(model, "scale")


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda generator: generator.normal()),
        (np.random.RandomState, lambda generator: generator.normal()),
        (random.Random, lambda generator: generator.random()),
        (lambda seed: torch.Generator().manual_seed(seed), lambda generator: torch.randn((), generator=generator)),
    ],
)
def test_a_models_own_generator_is_seeded_per_cloud_and_restored(make, draw):
    generator = make(0)
    victim = pn.Victim(Around(lambda points: BASE(points + draw(generator))))
    scores = victim(POINTS)
    assert victim.random and victim.random_model and said(victim, "seeded for each cloud")
    assert torch.equal(victim(POINTS[2:]), scores[2:]) and not torch.equal(victim(POINTS, seed=1), scores)
    assert draw(generator) == draw(make(0))


def test_randomness_that_cannot_be_seeded_is_noticed_whatever_is_declared():
    victim = pn.Victim(lambda points: BASE(points + np.random.default_rng().normal()), random=False).settled(POINTS)
    assert victim.random_model and said(victim, "cannot be seeded")


def test_randomness_in_an_ensemble():
    noisy = pn.Victim(Around(lambda points: BASE(points + torch.randn_like(points))))
    joint = pn.ensemble(pn.Victim(BASE), noisy)
    scores = joint(POINTS)
    assert joint.random and torch.equal(joint(POINTS[1:]), scores[1:])
    assert not torch.equal(joint(POINTS, seed=1), scores)
    assert not pn.ensemble(pn.Victim(BASE), pn.Victim(BASE)).settled(POINTS).random


@pytest.mark.parametrize("noise", [torch.randn_like, lambda points: np.random.normal()])
def test_randomness_in_a_defence(noise):
    class Jitter(pn.Defense):
        def apply(self, points, draws):
            return Clouds(points + noise(points))

    victim = pn.Victim(BASE).behind(Jitter())
    scores = victim(POINTS)
    assert victim.random and not victim.undefended().random and said(victim, "The defence Jitter is random")
    assert torch.equal(victim(POINTS[1:]), scores[1:]) and victim.verdict(Clouds(POINTS), 0).passes == 5


def test_declared_randomness_is_kept_and_ours_is_not_the_models():
    assert pn.load_model("pointnet", random=True).settled(POINTS).random
    sampled = pn.Victim(BASE).behind("srs:count=8").settled(POINTS)
    assert sampled.random and not sampled.random_model


@pytest.mark.parametrize("mixed", [lambda points: points / points.abs().max(), lambda points: points - points.mean()])
def test_a_model_or_defence_that_depends_on_its_batch_runs_each_cloud_alone(mixed):
    class Mixing(pn.Defense):
        def apply(self, points, draws):
            return Clouds(mixed(points))

    alone = torch.cat([BASE(mixed(cloud)) for cloud in POINTS.split(1)])
    for victim in (pn.Victim(Around(lambda points: BASE(mixed(points)))), pn.Victim(BASE).behind(Mixing())):
        victim.predict(POINTS[:1])
        torch.testing.assert_close(victim(POINTS), alone)
        assert said(victim, "run alone") and not victim.random


def test_batch_statistics_of_whole_clouds_are_refused():
    model = Tiny()
    model.head[0] = nn.BatchNorm1d(32, track_running_stats=False)
    with pytest.raises(pn.PointnudgeError, match="depend on the rest of its batch"):
        pn.Victim(model).predict(POINTS)


@pytest.mark.parametrize("sizes", [(1,), (2, 3, 4)])
def test_a_model_that_takes_only_some_batch_sizes(sizes):
    victim = pn.Victim(Around(lambda points: BASE(points) if len(points) in sizes else 1 / 0))
    torch.testing.assert_close(victim(POINTS), BASE(POINTS))
    torch.testing.assert_close(victim(POINTS[:1]), BASE(POINTS[:1]))


def test_a_users_network_is_checked_too():
    class Mean(pn.Network):
        def __init__(self, noise=0.0):
            super().__init__(classes=3)
            self.layer, self.noise = pn.blocks.MLP([3, 3], norm=False, slope=1.0), noise

        def forward(self, points):
            return self.layer(points + torch.randn_like(points) * self.noise if self.noise else points).mean(1)

    assert pn.Victim(Mean(0.1)).settled(POINTS).random and not pn.Victim(Mean()).settled(POINTS).random
    Mean.ignores_repeats = True
    with pytest.raises(pn.PointnudgeError, match="declares ignores_repeats"):
        pn.Victim(Mean()).predict(POINTS)


def test_verdicts_are_float32_and_the_callers_settings_come_back():
    seen = set()

    def watching(points):
        seen.add((torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()))
        return BASE(points)

    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            scores = pn.Victim(watching)(POINTS)
        assert torch.backends.cudnn.allow_tf32 and torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {(False, "highest")} and torch.equal(scores, BASE(POINTS))
    assert widest_float(torch.device("mps")) == torch.float32


def test_inference_mode():
    with torch.inference_mode():
        points = POINTS.clone()
        for victim in (pn.Victim(Tiny()), pn.load_model("pointnet")):
            assert pn.attack(victim, points, victim.predict(points), "nudge:steps=2").gradients.all()


def test_the_batch_shrinks_when_memory_runs_out():
    sizes = []

    class Hungry(torch.autograd.Function):
        @staticmethod
        def forward(context, points):
            sizes.append(len(points))
            if len(points) > 5:
                raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
            return points.clone()

        @staticmethod
        def backward(context, gradient):
            if len(gradient) > 2:
                raise torch.OutOfMemoryError
            return gradient

    points, victim = clouds(16), pn.Victim(Around(lambda points: BASE(Hungry.apply(points))))
    torch.testing.assert_close(victim(points), BASE(points))

    def work(rows, some):
        return torch.autograd.grad(victim(some.requires_grad_()).sum(), some)[0]

    assert [len(rows) for rows, _ in victim.batched(Clouds(points), work)] == [2] * 8
    limited = pn.Victim(victim.model, batch=3).settled(points)
    sizes.clear()
    limited.predict(points)
    assert sizes == [3] * 5 + [1]


def test_a_count_of_names_must_fit_the_outputs():
    with pytest.raises(pn.PointnudgeError, match="40 scores, but 39"):
        pn.Victim(pn.load_model("pointnet").model, classes=MODELNET40[1:])
    with pytest.raises(pn.PointnudgeError, match="4 scores, but 2"):
        pn.Victim(BASE, classes=["a", "b"]).predict(POINTS)
