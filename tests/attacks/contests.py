"""Short schedules for any attack, and a toy that is fair to it, chosen by the kind of budget that it declares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

import pointnudge as pn
from tests.toys import Extent, extent_clouds

# Every registered attack, and again with `adds=true` where it has that setting.
ATTACKS = {name: each() for name, each in pn.Attack.registered().items()}
ATTACKS |= {f"{name}:adds=true": each.changed(adds=True) for name, each in ATTACKS.items() if "adds" in each.defaults()}


def short(name, steps=3, rounds=2):
    """The attack with its schedule cut to at most these counts, and every other setting as it is."""
    defaults, most = ATTACKS[name].defaults(), {"steps": steps, "rounds": rounds, "pool": 12}
    if defaults.get("queries"):
        most["queries"] = 10 * steps
    cut = {key: min(defaults[key] or count, count) for key, count in most.items() if key in defaults}
    return ATTACKS[name].changed(**cut)


def fitting(name, budget):
    """`budget`, unless the attack only turns clouds."""
    return budget if ATTACKS[name].default_budget.angle is None else pn.Budget(angle=20)


DIAGONALS = torch.tensor([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1]]) / 3**0.5


def patch_scores(points):
    """Class 0, 1 or 2 for the diagonal along which the cloud has the most beyond 0.5."""
    return 240 * (points @ DIAGONALS.T - 0.5).relu().mean(1)


def patch_clouds(count, gap=0.05):
    """Clouds of class 0: a flat patch of 40 points on each diagonal, the first further out by `gap`.

    The cheapest attack moves two patches by half the gap each. Noise averages out over a patch. Each patch is
    oblique to its diagonal, so shifts along the surface work, and so do shifts across it.
    """
    flat = torch.rand(count, 3, 40, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([0, 0.3, 0.3])
    centres = torch.tensor([[0.85 + gap], [0.85], [0.8]]) * DIAGONALS
    points = flat - flat.mean(2, keepdim=True) + centres[:, None]
    return points.flatten(1, 2), torch.zeros(count, dtype=torch.long)


@dataclass(frozen=True)
class Contest:
    model: Callable
    clouds: Callable
    budget: pn.Budget

    def fooled_by(self, method, count=4):
        return pn.attack(pn.Victim(self.model), *self.clouds(count), method, budget=self.budget).success.float().mean()


ALL_POINTS = Contest(patch_scores, patch_clouds, pn.Budget(radius=0.1))
FEW_POINTS = Contest(Extent(), partial(extent_clouds, gap=0.04), pn.Budget(points=12, radius=0.25))
TURNS = Contest(Extent(), partial(extent_clouds, gap=0.04), pn.Budget(angle=40))


def contest_for(name):
    budget = ATTACKS[name].default_budget
    return TURNS if budget.angle is not None else ALL_POINTS if budget.points is None else FEW_POINTS
