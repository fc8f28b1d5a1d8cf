"""Our search for the smallest change that fools."""

import math
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.loops.retries import Retries, retried
from pointnudge.attacks.loops.steps import direction
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.clouds import radii

_FIRST = 0.001  # the first limit, as a share of the cloud's radius
_GROWTH = 1.3  # of the limit at each step, until the cloud is first fooled
_RESTART = 3.0  # the size of a later round's random start, in multiples of the smallest success


class Minimal(Attack):
    """Find the smallest change that fools each cloud, in L2 or in radius. It has no budget by default.

    Each cloud descends the margin within a limit of its own, which shrinks while the model is fooled and grows
    while it is not, as in DDN (Rony et al., 2019) and FMN (Pintor et al., 2021). Steps are shares of that limit,
    so the data's scale does not matter. Later rounds start at random, where other points win the model's maxima.
    """

    name = "minimal"
    default_budget = Budget()
    segments = False

    norm: Literal["l2", "radius"] = Field("l2", description="what to make small: all shifts together, or the longest")
    steps: int = Field(60, gt=0)
    rounds: int = Field(4, gt=0, description="restarts")
    rate: float = Field(0.5, gt=0, description="the first step's length, as a share of the limit")
    change: float = Field(0.15, gt=0, lt=0.9, description="of the limit at a round's first step, as a share")
    momentum: float = Field(0.5, ge=0, lt=1)
    retries: Retries = 0
    bfloat16: LowPrecision = True

    def _lengths(self, shift: Tensor) -> Tensor:
        """What the limit bounds: the root mean square shift (B, 1, 1), or each point's (B, N, 1)."""
        squares = shift.square().sum(2, keepdim=True)
        return (squares.mean(1, keepdim=True) if self.norm == "l2" else squares).sqrt()

    def run(self, problem: Problem) -> Tensor:
        result = problem.clean.clone()
        right = ~problem.confirmed(result, problem.fooled(problem.scores(result)) == 1)
        if right.any():
            result[right] = self._search(problem[right])
        return retried(problem, result, partial(self._search, at_random=True), self.retries)

    def _search(self, problem: Problem, *, at_random: bool = False) -> Tensor:
        clean, forward, radius = problem.clean, Forward(self.bfloat16), radii(problem.clean)[:, None, None]
        best, smallest = clean.clone(), torch.full_like(radius, torch.inf)
        shift, limit = torch.zeros_like(clean), reach(problem) if at_random else _FIRST * radius
        for number in range(self.rounds):
            if number or at_random:
                limit = _RESTART * smallest.minimum(limit)
                shift = limit * problem.draws.directions(clean.shape[1])
            velocity = torch.zeros_like(clean)
            for step in range(self.steps):
                left = 0.03 + 0.97 * (1 + math.cos(math.pi * step / self.steps)) / 2
                xyz = problem.project(clean + shift).requires_grad_()
                passed, shift = forward(problem, xyz), xyz.detach() - clean
                gradient = problem.gradient(problem.goal.margin(passed.scores), xyz)

                size = self._lengths(shift).amax(1, keepdim=True)
                smaller = (size < 0.995 * smallest).flatten()
                better = problem.confirmed(xyz, passed.fooled(problem, xyz, smaller) == 1)[:, None, None]
                smallest = torch.where(better, size, smallest)
                best = torch.where(better | smallest.isinf(), xyz.detach(), best)

                fooled = problem.fooled(passed.scores)[:, None, None] == 1
                growth = torch.where(smallest.isinf(), _GROWTH, 1 + self.change * left)
                limit = limit * torch.where(fooled, 1 - self.change * left, growth)
                limit = limit.minimum(2 * size.clamp(_FIRST * radius, radius))  # a budget may hold the size back
                velocity = velocity.lerp(direction(gradient, "l2"), 1 - self.momentum)
                shift -= self.rate * left * limit * direction(velocity, "l2" if self.norm == "l2" else "point")
                shift *= (limit / self._lengths(shift).clamp(min=1e-30)).clamp(max=1)
        return best
