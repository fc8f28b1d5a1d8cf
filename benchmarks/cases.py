"""What is timed. A case maps clouds and labels to our call, and to the plain one where there is such."""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import pointnudge as pn
from benchmarks import plain_attacks
from benchmarks.plain_networks import Plain
from pointnudge import ops
from pointnudge.data import write_ply
from pointnudge.networks import load_network

NETWORKS = ("pointnet", "pointnet2", "dgcnn", "pointconv")
STEPS = 10
FOLDER = tempfile.TemporaryDirectory()


def _batches(points, labels):
    """16 clouds, or fewer large ones: the plain DGCNN takes 1.5 GiB for each of 4,096 points."""
    size = min(16, max(2, 16 * 1024 // points.shape[1]))
    count = -(-len(points) // size)
    return zip(points.tensor_split(count), labels.tensor_split(count), strict=True)


def _gradient(model, points, labels):
    for some, their_labels in _batches(points, labels):
        some = some.clone().requires_grad_()
        torch.autograd.grad(functional.cross_entropy(model(some), their_labels), some)


def gradient(name, points, labels):
    victim = pn.load_model(name, device="cpu")
    return [partial(_gradient, model, points, labels) for model in (victim, Plain(victim.model))]


def training(name, points, labels):
    """Forward and backward passes. Ours is as `train` runs it: sampled statistics, and bfloat16 if native."""
    network = load_network(name).train().requires_grad_()
    points, labels = (points, labels) if len(points) > 1 else (points.repeat(2, 1, 1), labels.repeat(2))

    def step(model):
        for some, their_labels in _batches(points, labels):
            with ops.low_precision(ops.has_bfloat16(points.device)):
                loss = functional.cross_entropy(model(some), their_labels)
            loss.backward()

    return [partial(step, model) for model in (network, Plain(network))]


def _plainly(call):
    with ops.plain_only():
        call()


def _short(spec):
    method = pn.Attack.parse(spec)
    settings = {"steps": 2 if spec == "nudge-de" else STEPS, "rounds": 1}
    return method.changed(**{key: value for key, value in settings.items() if key in method.defaults()})


def attack(name, points, labels):
    """On PointNet: our loop on our network, against our loop on the plain network and ops."""
    victim = pn.load_model("pointnet", device="cpu")
    ours, plain = (
        partial(pn.attack, each, points, labels, _short(name)) for each in (victim, pn.Victim(Plain(victim.model)))
    )
    return ours, partial(_plainly, plain)


def nudges(name, points, labels):
    """Against the plain algorithm on the plain network. Ours is timed whole, with its checks and its verdict."""
    spec, network, count = name.split("/")
    victim, budget = pn.load_model(network, device="cpu"), pn.Budget(points=int(count))
    method = pn.Attack.parse(spec).resolved(budget, targeted=False)
    if spec == "nudge":
        method = method.changed(steps=100 if network == "pointnet" else STEPS)
        plain = partial(plain_attacks.nudge, steps=method.steps, epsilon=method.epsilon)
    else:
        method = method.changed(steps=10 if network == "pointnet" else 1)
        plain = partial(plain_attacks.nudge_de, steps=method.steps, pool=method.pool)
    ours = partial(pn.attack, victim, points, labels, method, budget=budget)
    return ours, partial(plain, Plain(victim.model), points, labels, budget.points)


def overhead(name, points, labels):
    """A user's module in our loop, against its own passes alone: a ratio above 0.91 is under 10% added."""
    module, steps = Plain(load_network("pointnet")), 2 * STEPS
    method = pn.Attack.parse(name).changed(steps=steps)
    ours = partial(pn.attack, pn.Victim(module), points, labels, method, budget=pn.Budget(radius=0.18))
    result = ours()
    checks = points[torch.arange(int((result.queries - result.gradients).sum())) % len(points)]

    def bare():
        for _ in range(steps):
            _gradient(module, points, labels)
        with torch.no_grad():
            return [module(some) for some in checks.split(16)]

    return ours, bare


def defense(name, points, labels):
    if name == "vote":
        call = partial(pn.load_model("pointnet-voter", device="cpu"), points)
    else:
        call = partial(pn.Defense.parse(name), points)
    return call, partial(_plainly, call)


def _files(suffix, points):
    folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
    for number, cloud in enumerate(points.numpy()):
        path = folder / f"{number}.{suffix}"
        {"ply": write_ply, "npy": np.save, "xyz": np.savetxt}[suffix](path, cloud)
    return folder if len(points) > 1 else path


def reader(name, points, labels):
    return partial(pn.load_data, _files(name, points), points=points.shape[1]), None


def command(name, points, labels):
    """The whole process, against one that only imports torch."""
    path = Path(tempfile.mkdtemp(dir=FOLDER.name), "clouds.npz")
    np.savez(path, test_pc=points.numpy(), test_label=labels.numpy())
    verb, _, spec = name.partition("=")
    arguments = {
        "predict": ["predict", "pointnet", path, *(["--defense", spec] if spec else [])],
        "attack": ["attack", "pointnet", path, "--out", path.with_name("out.npz")],
    }[verb] + (["--attack", str(_short(spec))] if verb == "attack" else [])
    run = partial(subprocess.run, check=True, capture_output=True)
    return partial(run, [sys.executable, "-m", "pointnudge", *arguments]), partial(
        run, [sys.executable, "-c", "import torch"]
    )


def cases():
    """Every case by name, as kind/name."""
    attacks, defenses = list(pn.Attack.registered()), list(pn.Defense.registered())
    names = {
        gradient: NETWORKS,
        training: NETWORKS,
        attack: attacks,
        nudges: ["/".join(parts) for parts in product(("nudge", "nudge-de"), NETWORKS, ("1", "10"))],
        overhead: ("gradient", "ss-3d-adv"),
        defense: defenses,
        reader: ("ply", "npy", "xyz"),
        command: [
            "predict",
            *(f"predict={each}" for each in defenses),
            *(f"attack={each}" for each in attacks),
        ],
    }
    return {f"{kind.__name__}/{name}": partial(kind, name) for kind, each in names.items() for name in each}
