"""Fresh searches on the clouds that a search nearly fooled."""

from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.problem import Problem

# The type of an attack's `retries` setting.
Retries = Annotated[int, Field(ge=0, description="the most times that a nearly fooled cloud gets 3 more searches")]

_TOGETHER = 3  # searches on one cloud that share their passes, whose fixed cost would otherwise dominate
_NEAR = 0.3  # the margin that earns a first retry, as a share of the clean top score's lead over the mean


def retried(problem: Problem, xyz: Tensor, search: Callable[[Problem], Tensor], retries: int) -> Tensor:
    """`xyz`, or a further result of `search` that has a lower margin.

    Runs of a search end at different local optima, so another may fool a cloud that one nearly fooled. Each retry
    asks for a nearer miss than the last, which spends little on clouds that are far from falling.
    """
    if not retries or problem.goal.task.per_point:
        return xyz
    clean, xyz = problem.scores(problem.clean).detach(), xyz.clone()
    spread, lowest = clean.amax(1) - clean.mean(1), _margin(problem, xyz)
    at_once = max(problem.victim.batch_points // (xyz.shape[1] * _TOGETHER), 1)
    for number in range(retries):
        near = ((lowest >= 0) & (lowest < spread * _NEAR / (1 + number))).nonzero()[:, 0]
        for rows in near.split(at_once) if len(near) else ():
            copies = problem[rows.repeat_interleave(_TOGETHER)]
            found = search(copies)
            margin, which = _margin(copies, found).view(-1, _TOGETHER).min(1)
            better = margin < lowest[rows]
            xyz[rows[better]] = found.unflatten(0, (-1, _TOGETHER))[better, which[better]]
            lowest[rows[better]] = margin[better]
    return xyz


@torch.no_grad()
def _margin(problem: Problem, xyz: Tensor) -> Tensor:
    """Negative only where the victim is surely fooled."""
    scores = problem.scores(xyz)
    fooled = problem.confirmed(xyz, problem.fooled(scores) == 1)
    return problem.goal.margin(scores).clamp(min=0).masked_fill(fooled, -1)
