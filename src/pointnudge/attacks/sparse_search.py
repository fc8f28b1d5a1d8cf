"""Our white-box few-point attack."""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.placement import Search
from pointnudge.attacks.stepping import direction
from pointnudge.core import Attack, Budget, Problem


class SparseSearch(Attack):
    """Probe positions at the edge of reach, refine the best by gradient, and stop at the first success."""

    name = "sparse-search"
    default_budget = Budget(points=10, radius=0.5)

    steps: int = Field(12, gt=0, description="gradient steps per round")
    rounds: int = Field(6, gt=0)
    probes: int = Field(16, gt=0, description="placements tried per round, without gradients")
    rate: float = Field(0.5, gt=0, description="the first step's length, as a share of the reach")
    fewest: bool = Field(False, description="find the fewest points, up to the budget's, that fool each cloud")

    def passes(self) -> int:
        return self.rounds * (self.steps + self.probes)

    def run(self, problem: Problem) -> Tensor:
        return self._fewest(problem) if self.fewest else self._search(problem).result

    def _search(self, problem: Problem) -> Search:
        search, single = Search(problem), problem.movable == 1
        for round_ in range(self.rounds):
            if single:  # a fresh start; with more points, the best placement is reshuffled instead
                search.state["lowest"] = torch.full_like(search.state["lowest"], torch.inf)
            for probe in range(self.probes if single else max(self.probes // 2, 1)):
                if search:
                    share = 1.0 if round_ == 0 and probe < 3 else 0.2
                    search.attempt(search.explore(round_ * self.probes + probe, share))
            self._refine(search, self.steps if single else self.steps * 3 // 2)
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
        """Search with 1, 2, 3, 5, 8… points on the clouds still standing, then undo moves that are not needed."""
        result, rows = problem.clean.clone(), torch.arange(len(problem), device=problem.clean.device)
        count = 0
        while len(rows) and count < problem.movable:
            count = min(max(count + 1, round(count * 1.6)), problem.movable)
            some = problem[rows]
            search = self._search(replace(some, budget=replace(some.budget, points=count)))
            result[rows] = search.result
            if count > 3:  # smaller counts have all been searched
                for row in rows[search.fooled].split(1) if search.fooled.any() else ():
                    result[row] = _pruned(problem[row], result[row])
            rows = rows[~search.fooled]
        return result


def _pruned(problem: Problem, xyz: Tensor) -> Tensor:
    """One fooling cloud, with each point put back in turn if it still fools without it."""
    for point in (xyz != problem.clean).any(2)[0].nonzero()[:, 0].tolist():
        trial = xyz.clone()
        trial[0, point] = problem.clean[0, point]
        if problem.fooled(problem.scores(trial)) == 1:
            xyz = trial
    return xyz
