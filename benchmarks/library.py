"""The library's cases. Each function maps a name, clouds and labels to our call and its baseline."""

from functools import partial
from itertools import product

import torch
from torch.nn import functional

import pointnudge as pn
from benchmarks import plain_attacks
from benchmarks.case import family, short
from benchmarks.plain_networks import FORWARDS, Plain
from pointnudge import corruptions, ops
from pointnudge.attacks.noise import matched_noise
from pointnudge.distances import distortion
from pointnudge.imperceptibility import IMPERCEPTIBILITY
from pointnudge.networks import load_network, shipped_names


def _plainly(call):
    with ops.plain_only():
        call()


def _batches(points, labels):
    """On a CPU 16 clouds, or fewer large ones: the plain DGCNN takes 1.5 GiB for each of 4,096 points."""
    size = min(16, max(2, 16 * 1024 // points.shape[1])) if points.is_cpu else len(points)
    count = -(-len(points) // size)
    return zip(points.tensor_split(count), labels.tensor_split(count), strict=True)


def _gradient(model, points, labels):
    for some, their_labels in _batches(points, labels):
        some = some.clone().requires_grad_()
        torch.autograd.grad(functional.cross_entropy(model(some), their_labels), some)


def gradient(name, points, labels):
    """Against the layer-by-layer network or, where none is written, against ours on the plain ops."""
    victim = pn.load_model(name, device=points.device)
    ours = partial(_gradient, victim, points, labels)
    if victim.model.architecture not in FORWARDS:
        return ours, partial(_plainly, ours)
    return ours, partial(_gradient, Plain(victim.model), points, labels)


def training(name, points, labels):
    """Forward and backward passes. Ours is as `train` runs it: sampled statistics, and bfloat16 if native."""
    network = load_network(name).to(points.device).train().requires_grad_()
    if len(points) == 1:  # BatchNorm needs two
        points, labels = points.repeat(2, 1, 1), labels.repeat(2)

    def step(model):
        for some, their_labels in _batches(points, labels):
            with ops.low_precision(ops.has_bfloat16(points.device)):
                loss = functional.cross_entropy(model(some), their_labels)
            loss.backward()

    return [partial(step, model) for model in (network, Plain(network))]


def attack(name, points, labels):
    """Our loop on our network, against our loop on the plain network and ops."""
    spec, _, network = name.partition("/")
    victim = pn.load_model(network or "pointnet", device=points.device)
    plain = pn.Victim(Plain(victim.model), channels_first=False)
    ours, baseline = (partial(pn.attack, each, points, labels, short(spec)) for each in (victim, plain))
    return ours, partial(_plainly, baseline)


def nudges(name, points, labels):
    """Against the plain algorithm on the plain PointNet. Ours is timed whole, with its checks and its verdict."""
    victim, budget = pn.load_model("pointnet", device=points.device), pn.Budget(points=10)
    method = short(name, 20 if name == "nudge" else 3).resolved(budget, targeted=False)
    if name == "nudge":
        plain = partial(plain_attacks.nudge, steps=method.steps, epsilon=method.epsilon)
    else:
        plain = partial(plain_attacks.nudge_de, steps=method.steps, pool=method.pool)
    ours = partial(pn.attack, victim, points, labels, method, budget=budget)
    return ours, partial(plain, Plain(victim.model), points, labels, budget.points)


def overhead(name, points, labels):
    """A user's module in our loop, against its own passes alone: a ratio above 0.91 is under 10% added."""
    module, method = Plain(load_network("pointnet")).to(points.device), short(name)
    ours = partial(pn.attack, pn.Victim(module), points, labels, method, budget=pn.Budget(radius=0.18))
    result = ours()
    checks = points[torch.arange(int((result.queries - result.gradients).sum())) % len(points)]

    def bare():
        for _ in range(method.steps):
            _gradient(module, points, labels)
        with torch.no_grad():
            return [module(some) for some in checks.split(16)]

    return ours, bare


def defense(name, points, labels):
    call = partial(
        pn.load_model("pointnet-voter", device=points.device) if name == "vote" else pn.Defense.parse(name), points
    )
    return call, partial(_plainly, call)


def corruption(name, points, labels):
    return [lambda: [corruptions.corrupt(points, each.name, severity=3) for each in corruptions.family(name)]]


def _on_scan(name, points):
    victim, budget = pn.Victim(lambda cloud: cloud.amax(1)), pn.Budget(radius=0.01)
    if name == "sor":
        return partial(pn.Defense.parse(name), points)
    if name == "ball-query":  # balls of about 30 points
        return partial(ops.ball_query, points, points, (30 / points.shape[1]) ** 0.5, 32)
    if name in pn.Attack.registered():
        return partial(pn.attack, victim, points, None, short(name, 3), budget=budget)
    result = pn.attack(victim, points, None, "noise", budget=budget)
    if name == "metrics":
        return lambda: distortion(matched_noise(result).points, result.clean)
    return lambda: result.from_arrays(result.arrays()).measure(name)


def scaling(name, points, labels):
    """The baseline is the same work on ten times the points, so the ratio should be near 10."""
    large = pn.load_data(limit=len(points), points=10 * points.shape[1], seed=41).points.to(points.device)
    return _on_scan(name, large[:, : points.shape[1]]), _on_scan(name, large)


def cases():
    classifiers = [name for name in shipped_names() if "classes" in load_network(name).settings]
    classifiers = [name for name in classifiers if load_network(name).channels == 3 and name != "pointnet-b"]
    published = map("/".join, product(("3d-adv", "knn", "advpc", "aof"), ("pointnet2", "dgcnn", "pointconv")))
    scans = ("sor", "ball-query", "knn", "aof", "noise", "metrics", *IMPERCEPTIBILITY)
    return [
        *family(gradient, classifiers, (1, 256), (1, 1024), (16, 1024), (1, 4096)),
        *family(training, FORWARDS, (8, 1024)),
        *family(attack, pn.Attack.registered(), (4, 1024)),
        *family(attack, published, (1, 1024)),
        *family(nudges, ("nudge", "nudge-de"), (4, 1024)),
        *family(overhead, ("gradient", "ss-3d-adv"), (8, 1024)),
        *family(defense, pn.Defense.registered(), (1, 1024)),
        *family(corruption, corruptions.families(), (4, 1024)),
        *family(scaling, scans, (1, 10_000)),
    ]
