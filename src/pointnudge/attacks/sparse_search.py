"""Our white-box few-point attack."""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import Search
from pointnudge.attacks.loops.steps import direction
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class SparseSearch(Attack):
    """Probe positions at the edge of reach, refine the best by gradient, and stop at the first success."""

    name = "sparse-search"
    default_budget = Budget(points=10, radius=0.5)

    steps: int = Field(10, gt=0, description="gradient steps per round")
    rounds: int = Field(6, gt=0)
    probes: int = Field(16, gt=0, description="placements tried per round; half as many again for several points")
    rate: float = Field(0.4, gt=0, description="the first step's length, as a share of the reach")
    fewest: bool = Field(False, description="find the fewest points, up to the budget's, that fool each cloud")
    bfloat16: LowPrecision = True

    def passes(self) -> int:
        return self.rounds * (self.steps + self.probes * 3 // 2)

    def run(self, problem: Problem) -> Tensor:
        return self._fewest(problem) if self.fewest else self._search(problem).result

    def _search(self, problem: Problem) -> Search:
        search, single = Search(problem, Forward(self.bfloat16)), problem.movable == 1
        probes, steps = self.probes if single else self.probes * 3 // 2, self.steps
        if problem.victim.random and not single:  # one noisy pass says little of a probe; gradients are averaged
            probes, steps = max(self.probes // 2, 1), 2 * self.steps
        total = self.rounds * probes
        for first in range(0, total, probes):
            if single:  # a fresh start; with more points, the best placement is changed instead
                search.state["lowest"] = torch.full_like(search.state["lowest"], torch.inf)
            for step in range(first, first + probes):
                if search:
                    search.attempt(search.proposal(step, total, total if single else 3))
            self._refine(search, steps)
        return search

    def _refine(self, search: Search, steps: int) -> None:
        search.state["velocity"] = torch.zeros_like(search.state["best"])
        positions = search.state["best"]
        for step in range(steps):
            if not search:
                return
            search.attempt(positions, gradient=True)
            if not search:
                return
            state = search.state
            state["velocity"] = 0.5 * state["velocity"] + direction(state["gradient"], "point")
            length = self.rate * (1 - step / steps) * state["reach"]
            positions = state["tried"] - length * direction(state["velocity"], "point")
            idle = (state["gradient"] == 0).all(2, keepdim=True)
            positions = torch.where(idle, search.gathered(0.5, 1.0), positions)

    def _fewest(self, problem: Problem) -> Tensor:
        """Try 1, 2, 4… points until a cloud falls, then bisect between the counts that failed and worked."""
        result, most = problem.clean.clone(), problem.movable
        failed = torch.zeros(len(problem), dtype=torch.long, device=result.device)
        worked = torch.full_like(failed, most + 1)
        while (open_ := worked - failed > 1).any():
            counts = torch.where(worked > most, (2 * failed).clamp(1, most), (failed + worked) // 2)
            count = int(counts[open_].min())
            rows = (open_ & (counts == count)).nonzero()[:, 0]
            some = problem[rows]
            search = self._search(replace(some, budget=replace(some.budget, points=count)))
            keep = search.fooled | (worked[rows] > most)
            result[rows[keep]] = search.result[keep]
            failed[rows[~search.fooled]] = count
            worked[rows[search.fooled]] = (search.result != some.clean).any(2).sum(1)[search.fooled]
        return result
