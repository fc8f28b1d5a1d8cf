"""The best iterate so far, per cloud."""

import torch
from torch import Tensor

from pointnudge.attacks.loops.forward import rechecked, steps_between_checks
from pointnudge.attacks.problem import Problem


class BestIterate:
    """Keeps the iterate that fools the most labels and, among those, has the smallest size.

    On a random victim the smallest one would be the luckiest, so the latest is kept instead.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._xyz: Tensor | None = None
        self.share = problem.clean.new_zeros(len(problem))
        self.size = torch.full_like(self.share, torch.inf)

    def could_improve(self, size: Tensor) -> Tensor:
        return (self.share < 1) | (size < self.size) | self._problem.victim.random

    def offer(self, xyz: Tensor, share: Tensor, size: Tensor) -> Tensor:
        """Keep `xyz` where it is better, and say where that is."""
        smaller = (size < self.size) | self._problem.victim.random
        better = (share > self.share) | ((share == self.share) & (share > 0) & smaller)
        self._xyz = torch.where(better[:, None, None], xyz, xyz if self._xyz is None else self._xyz).detach()
        self.share = torch.where(better, share, self.share)
        self.size = torch.where(better, size, self.size).detach()
        return better

    def otherwise(self, last: Tensor) -> Tensor:
        """The best iterates, and `last` for the clouds that none fooled."""
        return last if self._xyz is None else torch.where(self.share[:, None, None] > 0, self._xyz, last)


class Candidates:
    """Iterates on their way to `best`. Those that need a second pass to be sure get it together."""

    def __init__(self, problem: Problem, best: BestIterate) -> None:
        self._problem, self._best = problem, best
        self._waiting: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []
        self.improved = torch.zeros_like(best.share, dtype=torch.bool)  # where one of them has been the best

    def add(self, xyz: Tensor, size: Tensor, share: Tensor, unsure: Tensor | None) -> None:
        """`share` and `unsure` are from `ForwardPass.guess`. A sure iterate is offered at once, after any that wait."""
        if unsure is not None:
            self._waiting.append((xyz, size, share, unsure))
        if self._waiting and (unsure is None or len(self._waiting) == steps_between_checks(self._problem)):
            self._check()
        if unsure is None:
            self.improved |= self._best.offer(xyz, share, size)

    def _check(self) -> None:
        xyz, size, share, unsure = map(torch.cat, zip(*self._waiting, strict=True))
        self._waiting.clear()
        share = rechecked(self._problem, xyz, share, unsure)
        for each in zip(*(part.split(len(self._problem)) for part in (xyz, share, size)), strict=True):
            self.improved |= self._best.offer(*each)
