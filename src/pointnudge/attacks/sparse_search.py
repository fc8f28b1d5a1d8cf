"""Our white-box few-point attack."""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import PlacementAttack
from pointnudge.attacks.loops.retries import Retries, retried
from pointnudge.attacks.loops.search import Search
from pointnudge.attacks.loops.steps import direction
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.errors import PointnudgeError


class SparseSearch(PlacementAttack):
    """Probe positions at the edge of reach, refine the best by gradient, and stop at the first success."""

    name = "sparse-search"

    steps: int = Field(10, gt=0, description="gradient steps per round")
    rounds: int = Field(6, gt=0)
    probes: int = Field(16, gt=0, description="placements tried per round")
    rate: float = Field(0.7, gt=0, description="the first step's length, as a share of the reach")
    sites: int = Field(64, gt=0, description="tried one by one after the first round, to see which class each favours")
    rivals: int = Field(8, ge=0, description="wrong classes to start towards from those sites")
    retries: Retries = 0
    fewest: bool = Field(False, description="find the fewest points, up to the budget's, that fool each cloud")
    bfloat16: LowPrecision = True

    def passes(self) -> int:
        return self.rounds * (self.steps + self.probes) + self.sites + (self.rivals + 5) * self.steps

    def check(self, budget: Budget, count: int) -> None:
        super().check(budget, count)
        if self.fewest and self.adds:
            raise PointnudgeError("sparse-search settings fewest and adds cannot be combined")

    def run(self, problem: Problem) -> Tensor:
        problem = self.few(problem)
        if self.fewest:
            return self._fewest(problem)
        retries = self.retries if problem.movable > 1 else 0  # one search all but exhausts the places for one point
        return retried(problem, self._search(problem).result, lambda some: self._search(some).result, retries)

    def _search(self, problem: Problem) -> Search:
        search, single = Search(problem, Forward(self.bfloat16), adds=self.adds), problem.movable == 1
        probes, steps = self.probes, self.steps
        if problem.victim.random and not single:  # one noisy pass says little of a probe; gradients are averaged
            probes, steps = max(self.probes // 2, 1), 2 * self.steps
        total = self.rounds * probes
        for number, first in enumerate(range(0, total, probes)):
            if number == 1:
                self._look_around(search, steps)
            if single:  # a fresh start; with more points, the best placement is changed instead
                search.restart()
            for step in range(first, first + probes):
                if search:
                    search.attempt(search.proposal(step, total, total if single else 3))
            self._refine(search, steps, search.state.best)
        if self.clumps and self.rounds > 1:
            search.release()
            self._polish(search, 2 * steps)
        return search

    def _look_around(self, search: Search, steps: int) -> None:
        """For the clouds that outlast a round: find the formation that gets through, and try several classes."""
        if self.clumps:
            for _ in range(2):
                search.measure_formations()
            search.adopt_formation()
        if search.problem.movable > 1 and not search.problem.goal.task.per_point:
            search.survey(min(self.sites, search.state.sites.shape[1]))
            for rank in range(self.rivals):
                if search:
                    self._refine(search, steps, search.towards(rank))

    def _refine(self, search: Search, steps: int, positions: Tensor) -> None:
        """Gradient steps with momentum from `positions`. A clump without a gradient joins another."""
        search.state.extra["velocity"] = torch.zeros_like(search.state.best)
        for step in range(steps):
            if search:
                search.attempt(positions, gradient=True)
            if not search:
                return
            state = search.state
            velocity = state.extra["velocity"] = 0.5 * state.extra["velocity"] + direction(state.gradient, "point")
            length = self.rate * (1 - step / steps) * state.reach * state.share
            positions = state.tried - length * direction(velocity, "point")
            idle = (state.gradient == 0).all(2, keepdim=True)
            positions = torch.where(idle, search.gathered(0.5, 1.0), positions)

    def _polish(self, search: Search, steps: int) -> None:
        """Short steps that are kept only if they help: a filter's threshold has no gradient to warn of it."""
        search.state.extra |= {"slope": torch.zeros_like(search.state.best), "length": 0.1 * search.state.reach}
        search.restart()
        for _ in range(steps):
            if not search:
                return
            state = search.state
            state.extra["before"] = state.lowest
            some = search.problem.draws.uniform(search.problem.movable, 1) < 0.7
            search.attempt(state.best - state.extra["length"] * some * state.extra["slope"], gradient=True)
            state = search.state
            helped = (state.lowest < state.extra["before"])[:, None, None]
            state.extra["slope"] = torch.where(helped, direction(state.gradient, "point"), state.extra["slope"])
            state.extra["length"] = state.extra["length"] * torch.where(helped, 1.3, 0.7)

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
