"""Keeping whichever random change lowers the margin, from scores alone."""

from collections.abc import Callable

import torch
from torch import Tensor

from pointnudge.attacks.problem import Problem

# From the standing clouds, their row numbers and the step's number, to new values for them.
Propose = Callable[[Problem, Tensor, int], Tensor]


@torch.no_grad()
def random_search(
    problem: Problem, best: Tensor, propose: Propose, cloud: Callable[[Problem, Tensor], Tensor], steps: int
) -> Tensor:
    """The `cloud` of each row's best values, stopping at its first success.

    `best` holds the values to start from, and is updated in place so that `propose` can build on it. Ties go to
    the newer values, which lets the search wander where the scores are flat.
    """
    some, rows = problem, torch.arange(len(problem), device=best.device)
    lowest = torch.full_like(problem.clean[:, 0, 0], torch.inf)
    for step in range(-1, steps):
        values = best[rows] if step < 0 else propose(some, rows, step)
        xyz = cloud(some, values)
        scores = some.scores(xyz)
        margin, fooled = some.goal.margin(scores), some.confirmed(xyz, some.fooled(scores) == 1)
        better = (margin <= lowest[rows]) | fooled
        best[rows[better]], lowest[rows[better]] = values[better], margin[better]
        if fooled.all():
            break
        if fooled.any():
            some, rows = some[~fooled], rows[~fooled]
    return cloud(problem, best)
