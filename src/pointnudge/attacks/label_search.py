"""Our attack on a service that returns only a class."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.patches import patch_size, repatched
from pointnudge.attacks.loops.placement import PlacementAttack, added, formations, placed, reach, sites, within
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget

_OPENING = (
    1.0,
    1.0,
    1.4,
    2.0,
    2.0,
    2.8,
    2.8,
    4.0,
    4.0,
    4.0,
    6.0,
    6.0,
    9.0,
    14.0,
)  # scales to find a first wrong answer at


class _Placements:
    """Candidates of a few points, as their positions (B, P, 3). Each cloud's points make clumps of its own size."""

    def __init__(self, problem: Problem, adds: bool, clumps: bool) -> None:
        self._put, self._reach = added if adds else placed, reach(problem)
        self._sites = sites(problem, self._reach)
        self._counts = sorted({count for count, _ in formations(problem.movable)}) if clumps else [problem.movable]
        self.values = self._sites[:, :1].repeat(1, problem.movable, 1)
        self._clumps = torch.full((len(problem), 1), problem.movable, device=self.values.device)

    def propose(self, some: Problem, rows: Tensor, fresh: Tensor, step: int, done: float) -> Tensor:
        count, draws, best = some.movable, some.draws, self.values[rows]
        self._clumps[rows[fresh]] = self._counts[-1 if step % 2 == 0 else step // 2 % len(self._counts)]
        clump = torch.arange(count, device=rows.device) % self._clumps[rows]
        elsewhere = ops.gather(self._sites[rows], draws.integers(self._sites.shape[1], count))
        beside = ops.gather(best, draws.integers(count, count)) + 0.5 * self._reach[rows] * draws.normal(count, 3)
        new = torch.where(fresh[:, None, None] | (draws.uniform(1, 1) < 0.6 - 0.4 * done), elsewhere, beside)
        changed = fresh[:, None] | (clump == draws.integers(2**30, 1) % self._clumps[rows])
        return within(some, ops.gather(torch.where(changed[:, :, None], new, best), clump), self._reach[rows])

    def cloud(self, some: Problem, values: Tensor, scale: Tensor) -> Tensor:
        xyz, index = self._put(some, values)
        beyond = (scale - 1) * (values - within(some, values, 0 * scale))
        return xyz.scatter_add(1, index[:, :, None].expand_as(beyond), beyond)


class _Shifts:
    """Candidates that move every point, as clouds (B, N, 3)."""

    def __init__(self, problem: Problem) -> None:
        self.values = problem.clean.clone()

    def propose(self, some: Problem, rows: Tensor, fresh: Tensor, step: int, done: float) -> Tensor:
        count = self.values.shape[1]
        if fresh.any():
            self.values[rows[fresh]] = repatched(some[fresh], self.values[rows[fresh]], max(count // 2, 1))
        return repatched(some, self.values[rows], patch_size(count, done / 4))

    def cloud(self, some: Problem, values: Tensor, scale: Tensor) -> Tensor:
        return values + (scale - 1) * (values - some.clean)


class LabelSearch(PlacementAttack):
    """Find a wrong answer at several times the budget, then keep each random change that is still wrong when smaller.

    How small a change can be made and still fool the victim stands in for the scores that it does not give.
    """

    name = "label-search"
    default_budget = Budget(points=10, radius=0.25)
    access = "labels"
    segments = False

    queries: int = Field(500, gt=2, description="a cap on each cloud's passes, the verdict included")

    def passes(self) -> int:
        return self.queries

    @torch.no_grad()
    def run(self, problem: Problem) -> Tensor:
        problem = self.few(problem)
        space = _Placements(problem, self.adds, self.clumps) if problem.budget.points else _Shifts(problem)
        clean = problem.clean
        result = torch.cat([clean, clean[:, :1].expand(-1, problem.movable * self.adds, -1)], 1)
        scale = torch.full_like(clean[:, :1, :1], torch.inf)  # at which each cloud's best candidate fools the victim
        again = torch.zeros_like(scale, dtype=torch.bool)  # whether to try that candidate smaller, unchanged
        rows = torch.arange(len(problem), device=clean.device)
        going = ~problem.confirmed(clean, self._is_wrong(problem, clean))
        for step in range(self.queries):
            going &= problem.can_afford(self.queries)
            if not going.any():
                break
            if not going.all():
                problem, rows = problem[going], rows[going]
            fresh = scale[rows].isinf()
            values = space.propose(problem, rows, fresh.flatten(), step, step / self.queries)
            values = torch.where(again[rows], space.values[rows], values)
            smaller = (scale[rows] * torch.where(again[rows], 0.92, 0.985)).clamp(min=1)
            tried = torch.where(fresh, _OPENING[min(step // 2, len(_OPENING) - 1)], smaller)
            xyz = space.cloud(problem, values, tried)
            wrong = self._is_wrong(problem, xyz)
            space.values[rows[wrong]], scale[rows[wrong]], again[rows] = (
                values[wrong],
                tried[wrong],
                wrong[:, None, None],
            )
            inside = wrong & (tried.flatten() == 1)
            result[rows[inside]] = xyz[inside]
            going = ~problem.confirmed(xyz, inside)
            again[rows[inside]] = False
        return result

    def _is_wrong(self, problem: Problem, xyz: Tensor) -> Tensor:
        return problem.fooled(problem.scores(xyz)) == 1
