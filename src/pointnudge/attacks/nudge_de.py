"""The evolutionary nudge attack: Algorithm 2 of Zhao et al., "Nudge Attacks on Point-Cloud DNNs"."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class NudgeDE(Attack):
    """Differential evolution (best/1, binomial) over which points move and how far, from scores alone.

    This is Algorithm 2 of the Nudge paper (Zhao et al., 2020). The default budget is 10 points.
    """

    name = "nudge-de"
    default_budget = Budget(points=10)
    access = "query"

    steps: int = Field(10, gt=0, description="generations")
    pool: int = Field(100, gt=2)
    mutation: float = Field(0.5, gt=0)
    crossover: float = Field(0.7, ge=0, le=1)
    reach: float = Field(1.0, gt=0, description="the largest offset per coordinate")
    bfloat16: LowPrecision = True

    def passes(self) -> int:
        return self.pool * (self.steps + 1)

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        problem = problem.cached()
        draws, count = problem.draws, problem.clean.shape[1]
        rows = torch.arange(len(problem), device=problem.clean.device)[:, None]
        # A gene is (index, dx, dy, dz): (B, pool, points, 4).
        genes = draws.uniform(self.pool, problem.movable, 4)
        genes = torch.cat([genes[..., :1] * count, (2 * genes[..., 1:] - 1) * self.reach], 3)
        loss = self._losses(problem, genes)
        for _ in range(self.steps):
            first = draws.integers(self.pool, self.pool)
            second = (first + 1 + draws.integers(self.pool - 1, self.pool)) % self.pool
            best = genes[rows, loss.argmin(1, keepdim=True)]
            mutants = best + self.mutation * (genes[rows, first] - genes[rows, second])
            mutants[..., 1:].clamp_(-self.reach, self.reach)
            trials = torch.where(draws.uniform(*genes.shape[1:]) < self.crossover, mutants, genes)
            trial_loss = self._losses(problem, trials)
            genes = torch.where((trial_loss < loss)[:, :, None, None], trials, genes)
            loss = loss.minimum(trial_loss)
        return decoded(problem, genes[rows[:, 0], loss.argmin(1)])

    def _losses(self, problem: Problem, genes: Tensor) -> Tensor:
        owners = torch.arange(len(problem)).repeat_interleave(self.pool)
        step = max(problem.victim.batch_points // problem.clean.shape[1], 1)
        losses = []
        for rows, members in zip(owners.split(step), genes.flatten(0, 1).split(step), strict=True):
            some = problem[rows]
            with Forward(self.bfloat16).precision(problem):
                scores = some.scores(decoded(some, members), moved=_points(some, members))
            losses.append(some.cross_entropy(scores))
        return torch.cat(losses).view(len(problem), -1).nan_to_num(torch.inf)


def _points(problem: Problem, genes: Tensor) -> Tensor:
    return genes[:, :, 0].floor().long() % problem.clean.shape[1]


def decoded(problem: Problem, genes: Tensor) -> Tensor:
    """The clouds for one genome each (B, points, 4). Where an index repeats, the last gene wins."""
    clean = problem.clean
    index = _points(problem, genes)
    numbers = torch.arange(index.shape[1], device=index.device).expand_as(index)
    last = index.new_zeros(clean.shape[:2]).scatter_reduce_(1, index, numbers, "amax").gather(1, index)
    offsets = genes[:, :, 1:] * (last == numbers)[:, :, None]
    return problem.project(clean.scatter_add(1, index[:, :, None].expand(-1, -1, 3), offsets))
