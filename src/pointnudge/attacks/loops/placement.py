"""Placements: where a few points go, rather than which points move.

Max pooling gives most points no gradient, but a point far from the surface nearly always wins some
channels. So positions are proposed at the edge of reach, and the nearest clean point travels to each.

An outlier filter deletes such a point, but keeps several that arrive together, and max pooling sees them as one.
So a placement has a formation: how many clumps its points make, and how far out they go. Which formation gets
through is measured on each cloud, from how much the victim's scores change.
"""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.clouds import radii

_SITES = 256
_CLUMP_SIZES = (1, 2, 3, 4, 5, 7, 10, 16, 32, 64)
_REACH_SHARES = (1.0, 0.5, 0.25)


def reach(problem: Problem) -> Tensor:
    """How far each of the budget's points can move (B, 1, 1); the cloud's diameter if nothing limits it."""
    budget, diameter = problem.budget, 2 * radii(problem.clean)
    limits = [
        budget.radius,
        None if budget.box is None else budget.box * 3**0.5,
        None if budget.l2 is None else budget.l2 / problem.movable**0.5,
    ]
    given = [torch.as_tensor(limit).to(diameter).expand_as(diameter) for limit in limits if limit is not None]
    return torch.stack(given or [diameter]).amin(0)[:, None, None]


def sites(problem: Problem, distance: Tensor) -> Tensor:
    """Positions (B, S, 3) at `distance` from the cloud, ordered so that each is far from all before it."""
    clean, draws = problem.clean, problem.draws
    spots = ops.gather(clean, draws.integers(clean.shape[1], 4 * _SITES)) + distance * draws.directions(4 * _SITES)
    for _ in range(2):
        anchors = _anchors(problem, spots)
        spots = anchors + distance * functional.normalize(spots - anchors, dim=2)
    return ops.gather(spots, ops.farthest_points(spots, _SITES))


def _anchors(problem: Problem, positions: Tensor) -> Tensor:
    return ops.gather(problem.clean, ops.nearest(positions, problem.clean, 1)[:, :, 0])


def within(problem: Problem, positions: Tensor, distance: Tensor) -> Tensor:
    """`positions` (B, P, 3), drawn in to at most `distance` from the cloud."""
    anchors = _anchors(problem, positions)
    offsets = positions - anchors
    return anchors + offsets * (distance / offsets.norm(dim=2, keepdim=True).clamp(min=1e-30)).clamp(max=1)


def formations(count: int) -> list[tuple[int, float]]:
    """The ways to place `count` points that are worth trying: a number of clumps, and a share of the reach.

    The largest clump comes first, so it is taken when no formation shows an effect: it is the likeliest to pass.
    """
    clumps = sorted({max(count // size, 1) for size in _CLUMP_SIZES})
    return [(number, share) for share in _REACH_SHARES for number in clumps]


def added(problem: Problem, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The clouds with new points at `positions` (B, P, 3), and those points (B, P)."""
    xyz = problem.project(torch.cat([problem.clean, positions], 1))
    return xyz, torch.arange(problem.clean.shape[1], xyz.shape[1], device=xyz.device).expand(len(xyz), -1)


def placed(problem: Problem, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The clouds with a different point sent towards each of `positions` (B, P, 3), and those points (B, P).

    A position takes the nearest point that an earlier position has not.
    """
    clean = problem.clean
    choices = ops.nearest(positions, clean, min(positions.shape[1], 32))
    index = choices[:, :, 0]
    numbers = torch.arange(index.shape[1], device=index.device).expand_as(index)
    rank = torch.zeros_like(index)
    for _ in range(choices.shape[2]):
        owner = torch.full_like(clean[:, :, 0], index.shape[1], dtype=torch.long)
        beaten = owner.scatter_reduce_(1, index, numbers, "amin").gather(1, index) != numbers
        if not beaten.any():
            break
        rank = (rank + beaten).clamp(max=choices.shape[2] - 1)
        index = choices.gather(2, rank[:, :, None])[:, :, 0]
    else:
        owner = torch.full_like(owner, index.shape[1]).scatter_reduce_(1, index, numbers, "amin")
    moved = ops.gather(positions, owner.clamp(max=index.shape[1] - 1))
    return problem.project(torch.where((owner < index.shape[1])[:, :, None], moved, clean)), index


def bunched(problem: Problem, xyz: Tensor, index: Tensor, positions: Tensor, clump: Tensor, slack: Tensor) -> Tensor:
    """`xyz` with no point of a clump more than `slack` ahead of the last.

    Points that start farther from their clump's position fall short of it, which would string the clump out.
    """
    origins, reached = ops.gather(problem.clean, index), ops.gather(xyz, index)
    short = (positions - reached).norm(dim=2)
    last = torch.zeros_like(short).scatter_reduce_(1, clump, short, "amax").gather(1, clump)
    shifts = reached - origins
    back = ((last - short)[:, :, None] - slack) / shifts.norm(dim=2, keepdim=True).clamp(min=1e-30)
    return xyz.scatter(1, index[:, :, None].expand_as(reached), reached - shifts * back.clamp(0, 1))


class PlacementAttack(Attack):
    """The settings that the searches over placements share."""

    default_budget = Budget(points=10, radius=0.5)

    adds: bool = Field(False, description="add new points, as a spoofed sensor would, rather than move the cloud's")
    clumps: bool = Field(True, description="find out whether points must move in clumps to get through a filter")

    def few(self, problem: Problem) -> Problem:
        """`problem` with a limit on points. An L2 budget alone does the most harm when two points share it."""
        if problem.budget.limits().keys() != {"l2"}:
            return problem
        return replace(problem, budget=replace(problem.budget, points=min(2, problem.movable)))

    @property
    def changes(self) -> Literal["moves", "adds"]:  # type: ignore[override]
        return "adds" if self.adds else "moves"
