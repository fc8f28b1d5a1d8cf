"""Random changes to a shift of every point, one patch of neighbours at a time."""

from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.problem import Problem


def repatched(problem: Problem, xyz: Tensor, size: int) -> Tensor:
    """`xyz` with a patch of `size` points sent, together, in a new direction and as far as the budget allows."""
    clean, draws = problem.clean, problem.draws
    patch = ops.nearest(ops.gather(clean, draws.integers(clean.shape[1], 1)), clean, size)[:, 0]
    moved = ops.gather(clean, patch) + reach(problem) * draws.directions(1)
    return problem.project(xyz.scatter(1, patch[:, :, None].expand_as(moved), moved))


def patch_size(count: int, done: float) -> int:
    """Patches shrink from a quarter of the `count` points to a few, as the share `done` of a search grows."""
    return max(round(count / 4 * 2 ** (-6.5 * done**0.5)), 1)
