"""Our query attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward
from pointnudge.attacks.loops.placement import Search
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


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
        search = Search(problem, Forward())
        steps = self.steps if self.queries is None else self.queries - 2
        # What one more placement can cost at most, with the final verdict.
        reserve = 1 + 3 * problem.victim.passes if problem.victim.random else 2
        probes = max(self.probes // problem.movable, 1)
        for step in range(steps):
            if self.queries is not None:
                spent = problem.usage.queries[search.problem.rows].to(problem.clean.device)
                search.drop(spent + reserve > self.queries, fooled=False)
            if not search:
                break
            search.attempt(search.proposal(step, steps, probes))
        return search.result
