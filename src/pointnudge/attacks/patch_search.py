"""Our query attack on every point."""

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.greedy import random_search
from pointnudge.attacks.loops.patches import patch_size, repatched
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget


class PatchSearch(Attack):
    """Shift one patch of points at a time, and keep each shift that lowers the margin (after the Square attack).

    It is ours, after Andriushchenko et al., 2020, and needs scores alone. The default budget is a radius of 0.05.
    """

    name = "patch-search"
    default_budget = Budget(radius=0.05)
    access = "query"

    steps: int = Field(1000, gt=0, description="patches to try; the clean cloud and the verdict cost 2 more passes")

    def run(self, problem: Problem) -> Tensor:
        best = problem.clean.clone()

        def propose(some: Problem, rows: Tensor, step: int) -> Tensor:
            return repatched(some, best[rows], patch_size(best.shape[1], step / self.steps))

        return random_search(problem, best, propose, lambda some, xyz: xyz, self.steps)
