"""Searches from scores alone: try a change, and keep it if the margin falls."""

from collections.abc import Callable

import torch
from torch import Tensor

from pointnudge.attacks.loops.forward import Forward
from pointnudge.attacks.problem import Problem

# From the standing clouds and their values, to their xyz.
Cloud = Callable[[Problem, Tensor], Tensor]
# From the standing clouds, their row numbers and the step's number, to new values for them.
Propose = Callable[[Problem, Tensor, int], Tensor]


class _Greedy:
    """Updates `best` in place. A cloud leaves `problem` and `rows` once it is fooled, and costs no more queries."""

    def __init__(self, problem: Problem, best: Tensor, cloud: Cloud, forward: Forward, *, keep_ties: bool) -> None:
        self.problem, self.rows = problem, torch.arange(len(problem), device=best.device)
        self._forward = forward
        self._best, self._cloud, self._beats = best, cloud, torch.le if keep_ties else torch.lt
        self._lowest = torch.full_like(problem.clean[:, 0, 0], torch.inf)
        self.attempt(best)

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    def attempt(self, values: Tensor) -> Tensor:
        """One query for each standing cloud. Returns where `values` were kept, as a mask over those clouds."""
        problem, rows, xyz = self.problem, self.rows, self._cloud(self.problem, values)
        passed = self._forward(problem, xyz)
        margin, fooled = problem.goal.margin(passed.scores), passed.confirmed(problem, xyz)
        kept = self._beats(margin, self._lowest[rows]) | fooled
        self._best[rows[kept]], self._lowest[rows[kept]] = values[kept], margin[kept]
        self.drop(fooled)
        return kept

    def drop(self, done: Tensor) -> None:
        if done.any():
            self.problem, self.rows = self.problem[~done], self.rows[~done]


@torch.no_grad()
def random_search(
    problem: Problem, best: Tensor, propose: Propose, cloud: Cloud, steps: int, *, bfloat16: bool = False
) -> Tensor:
    """The `cloud` of each row's best values, stopping at its first success.

    `best` holds the values to start from, and is updated in place so that `propose` can build on it. Ties go to
    the newer values, which lets the search wander where the scores are flat.
    """
    search = _Greedy(problem, best, cloud, Forward(bfloat16), keep_ties=True)
    for step in range(steps):
        if not search:
            break
        search.attempt(propose(search.problem, search.rows, step))
    return cloud(problem, best)


@torch.no_grad()
def try_each(problem: Problem, index: Tensor, shifts: Tensor) -> Tensor:
    """Try in turn to move the points `index` (B, T) by `shifts` (B, T, 3), and the other way if that does not help."""
    best = problem.clean.clone()
    search = _Greedy(problem, best, lambda some, xyz: xyz, Forward(), keep_ties=False)
    trial = torch.zeros_like(index[:, 0])  # shift t is trial 2t forwards, and trial 2t + 1 backwards
    while search:
        rows = search.rows
        number, backwards = trial[rows] // 2, trial[rows] % 2
        xyz, shift = best[rows], shifts[rows, number] * (1 - 2 * backwards[:, None])
        xyz[torch.arange(len(rows)), index[rows, number]] += shift
        trial[rows] = torch.where(search.attempt(search.problem.project(xyz)), 2 * number + 2, trial[rows] + 1)
        search.drop(trial[search.rows] == 2 * index.shape[1])
    return best
