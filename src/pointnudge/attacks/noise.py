"""Random noise: the baseline that an attack must beat."""

import math
from functools import partial

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.in_scene import around_objects
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.channels import following, named, with_channels
from pointnudge.clouds import Clouds, merged_clouds
from pointnudge.detection import has_objects
from pointnudge.errors import PointnudgeError
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.result import Result
from pointnudge.rotations import rotated


class Noise(Attack):
    """Gaussian shifts of random points that fill the budget, or a random turn. It never asks the model."""

    name = "noise"
    default_budget = Budget(points=10, l2=2.13)  # the size of the paper's 10-point nudge
    access = "none"

    def check(self, budget: Budget, count: int) -> None:
        super().check(budget, count)
        if not budget.limits().keys() - {"points"}:
            raise PointnudgeError("noise fills its budget, so that needs a radius, a box, an l2 or an angle")

    def run(self, problem: Problem) -> Tensor:
        clean, budget = problem.clean, problem.budget
        if budget.angle is not None:
            return rotated(clean, math.radians(budget.angle) * problem.draws.directions())
        index = problem.draws.distinct(clean.shape[1], problem.movable)[:, :, None].expand(-1, -1, 3)
        shift = torch.zeros_like(clean).scatter_(1, index, problem.draws.normal(problem.movable, 3))
        if budget.l2 is None:
            return clean + shift * 1e4 * (budget.radius or budget.box or 0.0)
        size = torch.as_tensor(budget.l2).to(clean).reshape(-1, 1, 1)
        for _ in range(12):  # the other limits cut the longest shifts, so the rest must grow
            xyz = problem.project(clean + shift * size / shift.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30))
            shift = xyz - clean
        return xyz


def matched_noise(result: Result, seed: int = 0) -> Clouds:
    """Each clean cloud changed exactly as much as in `result`, but at random points and in random directions.

    Every shift keeps its length, so the L2 size, the largest shift and the points changed are all the attack's.
    """
    if has_objects(result.channels):
        return around_objects(partial(matched_noise, seed=seed), result)
    clouds, channels = [], named(result.clean, result.channels)
    for row, cloud_seed in enumerate(next_seeds(identities(result.clean_clouds, seed), 13)):
        clean, lengths = result.pair(row)[0][None], result.shifts(row)[None]
        draws, count, size = Draws.seeded(cloud_seed[None], clean.device), clean.shape[1], lengths.shape[1]
        order = draws.distinct(count, min(count, size))
        index = torch.cat([order.sort().values, draws.integers(count, max(size - count, 0))], 1)
        lengths[:, :count] = lengths[:, :count].gather(1, order.argsort(1))
        xyz = ops.gather(clean[:, :, :3], index) + lengths[:, :, None] * draws.directions(size)
        clouds.append(Clouds(with_channels(xyz, clean, following(clean, channels), index)))
    return merged_clouds(torch.arange(len(result)).split(1), clouds)
