"""Neighbours in large clouds, through a spatial index. Small clouds are faster by comparing every pair."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel

_CELL_BITS = 20  # per axis, so that a cell's number fits in an int64


def suits_index(queries: Tensor, xyz: Tensor, least_points: int) -> bool:
    """Whether the clouds are large enough to repay building an index, and finite, as one needs."""
    large = xyz.shape[1] >= least_points and queries.shape[1] >= 2048
    return large and bool(xyz.isfinite().all() and queries.isfinite().all())


def _cells(xyz: Tensor, corner: Tensor, side: float) -> Tensor:
    """The number of each point's cell in a grid, with room for a further cell on every side."""
    x, y, z = ((xyz.double() - corner) / side + 1).clamp(1, 2**_CELL_BITS - 2).long().unbind(1)
    return (x << 2 * _CELL_BITS) + (y << _CELL_BITS) + z


def nearest_by_tree(queries: Tensor, xyz: Tensor, k: int) -> Tensor:
    """`nearest` for one cloud (N, 3). Repeated points enter the tree once: it could not split them."""
    from scipy.spatial import KDTree

    order, starts = _sorted_with_repeats(xyz)
    distinct = xyz[order[starts[:-1]]].numpy()
    tree, asking = KDTree(distinct, balanced_tree=False), _by_place(queries)
    ranks = range(1, min(k, len(distinct)) + 1)
    found = tree.query(queries[asking].numpy(), ranks, workers=torch.get_num_threads())[1]
    out = torch.empty(len(queries), k, dtype=torch.long)
    _with_repeats(found, order, starts, asking, out)
    return out


def _by_place(xyz: Tensor) -> Tensor:
    """An order in which points mostly follow near ones, so that a search finds its nodes in the cache."""
    corner = xyz.amin(0)
    return _cells(xyz, corner, float((xyz - corner).max()) / 32 or 1.0).argsort(stable=True)


def _sorted_with_repeats(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """An order that puts equal points together, and where each run of them starts, with N at the end."""
    bits = xyz.contiguous().view(torch.int32).long()
    order = ((bits[:, 0] << 32) + bits[:, 1] * 2654435761 + bits[:, 2]).argsort(stable=True)
    ordered = xyz[order]
    changes = (ordered[1:] != ordered[:-1]).any(1).nonzero()[:, 0] + 1
    return order, torch.cat([changes.new_zeros(1), changes, changes.new_full((1,), len(xyz))])


@kernel(parallel=False)
def _with_repeats(found: Array, order: Array, starts: Array, asking: Array, out: Array) -> None:
    for s in range(len(found)):
        row, count = out[asking[s]], 0
        for run in found[s]:
            for n in range(starts[run], min(starts[run + 1], starts[run] + len(row) - count)):
                row[count] = order[n]
                count += 1


@kernel(exact=True)
def _ball_in_cells(
    centres: Array, homes: Array, xyz: Array, cells: Array, order: Array, limit: float, out: Array
) -> None:
    k = out.shape[1]
    for s in prange(len(centres)):
        row, found = out[s], 0
        for column in range(9):  # of three cells each, whose numbers follow one another
            middle = homes[s] + ((column // 3 - 1) << 2 * _CELL_BITS) + ((column % 3 - 1) << _CELL_BITS)
            n = np.searchsorted(cells, middle - 1)
            while n < len(cells) and cells[n] <= middle + 1:
                if found == k and order[n] > row[k - 1]:  # the rest of this cell has higher indices still
                    n = np.searchsorted(cells, cells[n] + 1)
                    continue
                dx, dy, dz = xyz[n, 0] - centres[s, 0], xyz[n, 1] - centres[s, 1], xyz[n, 2] - centres[s, 2]
                if dx * dx + dy * dy + dz * dz <= limit:
                    found = min(found + 1, k)
                    place = found - 1
                    while place and row[place - 1] > order[n]:
                        row[place], place = row[place - 1], place - 1
                    row[place] = order[n]
                n += 1
        for n in range(found, k):
            row[n] = row[0] if found else 0


def ball_query_by_grid(centres: Tensor, xyz: Tensor, radius: float, k: int) -> Tensor:
    """`ball_query` for one cloud (N, 3): a ball lies within the 27 cells around its centre."""
    corner = xyz.amin(0)
    side = max(1.001 * radius, float((xyz - corner).max()) / 2**_CELL_BITS) or 1.0
    cells, order = _cells(xyz, corner, side).sort(stable=True)
    out = torch.empty(len(centres), k, dtype=torch.long)
    _ball_in_cells(centres, _cells(centres, corner, side), xyz[order], cells, order, float(radius**2), out)
    return out
