"""Our query attack."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import PlacementAttack, formations
from pointnudge.attacks.loops.search import Search
from pointnudge.attacks.problem import Problem


class QuerySearch(PlacementAttack):
    """Search for where a few points should go, from scores alone, and stop at the first success."""

    name = "query-search"
    access = "query"

    steps: int = Field(108, gt=0, description="placements to try; the clean cloud and the verdict cost 2 more")
    queries: int | None = Field(None, gt=2, description="a cap on each cloud's passes, which replaces steps")
    probes: int = Field(24, gt=0, description="placements spread over all of reach, before any is refined")
    longer: int = Field(0, ge=0, description="steps of a second search for several points, if the first one fails")
    bfloat16: LowPrecision = False

    def passes(self) -> int:
        return super().passes() + self.longer

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        problem = self.few(problem)
        search = Search(problem, Forward(self.bfloat16 and self.queries is None), adds=self.adds, queries=self.queries)
        steps = self.steps if self.queries is None else self.queries - 2
        probes, measuring = max(self.probes // problem.movable, 1), len(formations(problem.movable))
        measures = self.clumps and problem.movable > 1 and steps >= 6 * measuring
        steps -= 2 * measuring * measures
        for step in range(steps):
            if measures and step in (min(steps // 8, 12), steps // 2):
                search.measure_formations()
                search.adopt_formation()
            if not search:
                break
            search.attempt(search.proposal(step, steps, probes))
        if problem.movable > 1:  # the first search all but exhausts the places for a single point
            search.restart()
            for step in range(self.longer):
                if search:
                    search.attempt(search.proposal(step, self.longer, probes))
        return search.result
