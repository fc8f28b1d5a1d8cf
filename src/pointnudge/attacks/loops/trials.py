"""Greedy search from scores alone: try a change, and keep it if the margin falls."""

import torch
from torch import Tensor

from pointnudge.attacks.problem import Problem


class Greedy:
    """Each cloud's best iterate. A cloud leaves `problem` and `rows` once it is fooled, and costs no more queries."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows = problem, torch.arange(len(problem), device=problem.clean.device)
        self.result = problem.clean.clone()
        self._lowest = torch.full_like(problem.clean[:, 0, 0], torch.inf)
        self.attempt(problem.clean)

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    @torch.no_grad()
    def attempt(self, xyz: Tensor) -> Tensor:
        """One query for each cloud of `problem`. Returns where `xyz` was kept, as a mask over those clouds."""
        problem, rows, xyz = self.problem, self.rows, self.problem.project(xyz)
        scores = problem.scores(xyz)
        margin, fooled = problem.goal.margin(scores), problem.confirmed(xyz, problem.fooled(scores) == 1)
        kept = (margin < self._lowest[rows]) | fooled
        self.result[rows[kept]], self._lowest[rows[kept]] = xyz[kept], margin[kept]
        self.drop(fooled)
        return kept

    def drop(self, done: Tensor) -> None:
        if done.any():
            self.problem, self.rows = self.problem[~done], self.rows[~done]


def try_each(problem: Problem, index: Tensor, shifts: Tensor) -> Tensor:
    """Try in turn to move the points `index` (B, T) by `shifts` (B, T, 3), and the other way if that does not help."""
    search = Greedy(problem)
    trial = torch.zeros_like(index[:, 0])  # shift t is trial 2t forwards, and trial 2t + 1 backwards
    while search:
        rows = search.rows
        number, backwards = trial[rows] // 2, trial[rows] % 2
        xyz, shift = search.result[rows], shifts[rows, number] * (1 - 2 * backwards[:, None])
        xyz[torch.arange(len(rows)), index[rows, number]] += shift
        trial[rows] = torch.where(search.attempt(xyz), 2 * number + 2, trial[rows] + 1)
        search.drop(trial[search.rows] == 2 * index.shape[1])
    return search.result
