"""Our query attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.placement import Search
from pointnudge.core import Attack, Budget, Problem


class QuerySearch(Attack):
    """Search for where a few points should go, from scores alone, and stop at the first success."""

    name = "query-search"
    default_budget = Budget(points=10, radius=0.5)
    access = "query"

    steps: int = Field(108, gt=0, description="placements to try; the clean cloud and the verdict cost 2 more")
    queries: int | None = Field(None, gt=2, description="a cap on each cloud's passes, which replaces steps")
    probes: int = Field(24, gt=0, description="placements spread over all of reach, before any is refined")

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        search = Search(problem)
        verdict = problem.victim.passes if problem.victim.random else 1
        steps = self.steps if self.queries is None else self.queries - 1 - verdict
        probes = max(self.probes // problem.movable, 1)
        visited = 0
        for step in range(steps):
            if not search:
                break
            done = step / steps
            share = 1.0 if step < probes else 0.4 * (1 - done) ** 2
            if step < probes or step % 2:
                search.attempt(search.explore(visited, share))
                visited += 1
            else:
                search.attempt(search.gathered(0.5 * (1 - done) + 0.1, share))
        return search.result
