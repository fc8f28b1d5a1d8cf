"""PointMLP and PCT. Their scores are checked against the authors' modules in test_checkpoints.py."""

import contextlib
import copy

import pytest
import torch
from torch import nn

import pointnudge as pn
from pointnudge import ops
from pointnudge.networks import build, load_network
from pointnudge.networks.architectures.pointmlp import Stage
from pointnudge.networks.blocks.layers import MLP


def small(name):
    torch.manual_seed(0)
    network = build(name, classes=5)
    for module in network.modules():
        module.resolution = 0.125
        if isinstance(module, MLP):
            module.sample = None
        elif isinstance(module, nn.Dropout):
            module.p = 0
    return network


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", ["pointmlp", "pct"])
def test_tuned_gradients_are_the_plain_ones(name, training):
    network = small(name).train(training).requires_grad_(training)
    points = (torch.rand(6, 131, 3) - 0.5).requires_grad_()
    variables, found = list(network.parameters()) if training else [points], []
    for context in (contextlib.nullcontext(), ops.plain_only()):
        with context:
            loss = nn.functional.cross_entropy(network(points), torch.arange(6) % 5)
        found.append(torch.cat([each.flatten() for each in torch.autograd.grad(loss, variables)]))
    assert (found[0] - found[1]).norm() < 0.01 * found[1].norm()


def test_a_training_stage_normalises_by_the_statistics_of_its_edges():
    torch.manual_seed(0)
    stage, xyz, features = Stage(16, 8, 16, 4, 2), torch.rand(3, 40, 3), torch.randn(3, 40, 8)
    stage.beta.data.normal_()

    def layers(mlp, x):
        for dense in mlp:
            x = dense(x.flatten(0, -2)).view(*x.shape[:-1], -1)
        return x

    twin, groups = copy.deepcopy(stage), ops.gather(features, stage.groups(xyz)[1])
    differences = groups - groups[:, :, :1]
    scaled = twin.alpha * differences / (differences.flatten(1).std(1).view(3, 1, 1, 1) + 1e-5) + twin.beta
    x = layers(twin.first, torch.cat([scaled, groups[:, :, :1].expand_as(groups)], 3))
    for branch in twin.on_edges:
        x = (x + layers(branch, x)).relu()
    x = x.amax(2)
    for branch in twin.on_centres:
        x = (x + layers(branch, x)).relu()
    torch.testing.assert_close(stage(xyz, features)[1], x, atol=1e-4, rtol=1e-4)


def test_a_cloud_of_equal_points_has_a_finite_gradient():
    points = torch.ones(1, 40, 3, requires_grad=True)
    assert torch.autograd.grad(small("pointmlp").eval()(points).sum(), points)[0].isfinite().all()


def test_published_pointmlp_elite_works(shared):
    data = pn.load_data(shared / "data/modelnet40_usual_test", limit=20)
    victim = pn.load_model(shared / "checkpoints/published/modelnet40_pointmlpelite.pth")
    assert (victim.predict(data.points) == data.labels).float().mean() >= 0.75


def test_published_pointmlp_elite_keeps_its_gradient_in_bfloat16(shared):
    network = load_network(shared / "checkpoints/published/modelnet40_pointmlpelite.pth")
    points, gradients = pn.load_data(limit=3).points.requires_grad_(), []
    for low in (False, True):
        with ops.low_precision(low):
            gradients += torch.autograd.grad(network(points).amax(1).sum(), points)
    assert torch.cosine_similarity(*(each.flatten(1) for each in gradients)).mean() > 0.9


@pytest.mark.parametrize("name", ["pointmlp-elite", "pct"])
def test_shipped_weights_know_the_generated_shapes(name):
    data = pn.load_data(limit=17)
    assert (pn.load_model(name).predict(data.points) == data.labels).float().mean() >= 0.8
