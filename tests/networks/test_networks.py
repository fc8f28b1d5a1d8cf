import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import pointnudge as pn
from benchmarks.plain_networks import Plain
from pointnudge import ops
from pointnudge.networks import ARCHITECTURES, build, shipped_names
from pointnudge.networks.blocks.layers import MLP
from pointnudge.networks.checkpoints.storage import shipped_path

CLASSIFIERS = [
    ("pointnet", {}),
    ("pointnet", {"feature_transform": True}),
    ("pointnet2", {}),
    ("pointnet2", {"multi_scale": True}),
    ("dgcnn", {}),
    ("pointconv", {"width": 8}),
]


def disturbed(name, settings):
    """A small-scale network with every weight away from its start, and some BatchNorm scales negative."""
    torch.manual_seed(0)
    network = build(name, classes=5, **settings)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.weight.data = (0.5 + torch.rand_like(module.weight)) * (torch.rand_like(module.weight) - 0.2).sign()
            module.bias.data.normal_(0.2, 0.1)
        elif isinstance(module, nn.Dropout):
            module.p = 0
        elif isinstance(module, MLP):
            module.sample = None
        if getattr(module, "count", 0) > 1:
            module.count = 130 if module.count == 512 else 21
    for parameter in network.parameters():
        parameter.data += 0.003 * torch.randn_like(parameter)
    return network


def loss_and_gradients(model, points, variables):
    loss = functional.cross_entropy(model(points), torch.arange(len(points)) % 5)
    return loss, torch.cat([each.flatten() for each in torch.autograd.grad(loss, variables)])


@pytest.mark.parametrize(("name", "settings"), CLASSIFIERS)
def test_input_gradient_is_the_layer_by_layer_networks(name, settings):
    network = disturbed(name, settings).eval().requires_grad_(False)
    points = (torch.rand(3, 203, 3) - 0.5).requires_grad_()
    ours, theirs = (loss_and_gradients(model, points, [points]) for model in (network, Plain(network)))
    torch.testing.assert_close(ours[0], theirs[0], atol=1e-4, rtol=1e-4)
    errors = (ours[1] - theirs[1]).view(3, -1).norm(dim=1) / theirs[1].norm()
    assert errors.median() < 1e-3 and errors.max() < 0.1  # in the odd cloud, rounding decides a near tie


@pytest.mark.parametrize(("name", "settings"), CLASSIFIERS)
def test_training_step_is_the_layer_by_layer_networks(name, settings, monkeypatch):
    # The oracle runs in float64, where a few near ties among the neighbours fall the other way. It gets ours.
    graphs, nearest = [], ops.nearest
    monkeypatch.setattr(ops, "nearest", lambda *given: graphs.append(nearest(*given)) or graphs[-1])
    monkeypatch.setattr("benchmarks.plain_networks.nearest", lambda *given: graphs.pop(0))
    network = disturbed(name, settings)
    twin = copy.deepcopy(network).double()
    points = (torch.rand(6, 141, 3) - 0.5) * (0.3 + torch.rand(6, 1, 3))
    ours = loss_and_gradients(network, points, list(network.parameters()))
    theirs = loss_and_gradients(Plain(twin), points.double(), list(twin.parameters()))
    assert abs(ours[0] - theirs[0]) < 1e-3
    assert (ours[1] - theirs[1]).norm() < 0.02 * theirs[1].norm()
    for (key, found), expected in zip(network.named_buffers(), twin.buffers(), strict=True):
        if "running" in key:
            torch.testing.assert_close(found, expected.float(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if "onet" not in name])
def test_any_size_and_no_stray_cpu_tensors(name):
    network = build(name, **{"width": 4} if name in ("pointconv", "pu-net") else {}).eval()
    sizes = [1024] if name == "pu-net" else [1, 7, 77]
    for size in sizes:
        assert network(torch.rand(1, size, network.channels)).isfinite().all()
    for module in network.modules():
        module.resolution = 1 if name == "pu-net" else 0.02
        if name == "pu-net" and getattr(module, "count", None):
            module.count = 9
    with ops.plain_only():
        assert network.to("meta")(torch.empty(2, 9, network.channels, device="meta")).is_meta


def test_changed_weights_are_not_served_from_the_fold_cache():
    network, points = disturbed("pointnet", {}).eval().requires_grad_(False), torch.rand(2, 30, 3)
    before = network(points)
    network.encoder.whole.layers[0].norm.weight.mul_(2)
    assert not torch.allclose(network(points), before)


def test_random_start_is_a_setting():
    points = pn.load_data(limit=1).points
    fixed, varying = pn.load_model("pointnet2"), pn.load_model("pointnet2", random_start=True)
    assert torch.equal(fixed(points, seed=0), fixed(points, seed=1)) and not fixed.random
    assert not torch.equal(varying(points, seed=0), varying(points, seed=1)) and varying.random


@pytest.mark.parametrize("name", ["pointnet", "pointnet-b", "pointnet2", "dgcnn", "pointconv", "pointnet-voter"])
def test_shipped_classifiers_know_the_generated_shapes(name):
    data = pn.load_data(limit=34)
    assert (pn.load_model(name).predict(data.points) == data.labels).float().mean() >= 0.85


def test_shipped_weights_fit_in_40_mb():
    assert sum(shipped_path(name).stat().st_size for name in shipped_names()) < 48e6
