"""Which row of each segment wins each channel of a linear layer, found one cache-sized tile at a time.

A segment is a run of rows between two `bounds`: a cloud's points, or a centre's edges.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel, wide
from pointnudge.ops.cpu.matrices import product
from pointnudge.ops.cpu.screening import can_screen, screened_winners
from pointnudge.ops.cpu.tiles import NO_BIAS, TILE_ROWS, WIDTH, aligned_zeros, multiply, pack
from pointnudge.ops.precision import product_dtype

_TILE = 2**21  # elements of a product held at once, per thread
_TASK_ROWS = 256  # rows that meet each panel while it is in the cache


def in_tiles(count: int, elements_each: int) -> int:
    """How many of `count` items to handle at once."""
    return min(count, max(_TILE // max(elements_each, 1), 1) * torch.get_num_threads())


@kernel()
def segment_max(y: Array, bounds: Array, best: Array, winner: Array) -> None:
    """The maximum of each segment of `y`, whose first row is `bounds[0]`."""
    for segment in prange(len(best)):
        first = bounds[segment] - bounds[0]
        top, row = best[segment], winner[segment]
        for c in range(len(top)):
            top[c] = wide(y[first, c])
            row[c] = 0
        for r in range(1, bounds[segment + 1] - bounds[segment]):
            values = y[first + r]
            for c in range(len(top)):
                value, held, holder = wide(values[c]), top[c], row[c]
                top[c] = value if value > held else held
                row[c] = np.int32(r) if value > held else holder


@kernel()
def _product_max(x: Array, weight: Array, bounds: Array, step: int, best: Array, winner: Array) -> None:
    """`segment_max` of a product that is never stored. A task has `step` segments."""
    panels = aligned_zeros((len(weight) + WIDTH - 1) // WIDTH, x.shape[1] + 1, WIDTH, x)
    for p in range(len(panels)):
        pack(weight, NO_BIAS, p * WIDTH, panels[p])
    for task in prange((len(best) + step - 1) // step * len(panels)):
        segment, p = int(np.int64(task)) // len(panels) * step, int(np.int64(task)) % len(panels)
        sums, leaders = aligned_zeros(1, TILE_ROWS, WIDTH, x)[0], aligned_zeros(1, 2, WIDTH, best)[0]
        top, row = leaders[0], leaders[1].view(np.int32)
        panel, column, end = panels[p], np.uint64(p * WIDTH), bounds[min(segment + step, len(best))]
        for first in range(bounds[segment], end, TILE_ROWS):
            count = min(TILE_ROWS, end - first)
            multiply(x[first : first + count], panel, panel[-1], 1.0, sums)
            for n in range(count):
                r = np.int32(first + n - bounds[segment])
                for c in range(WIDTH):
                    value, held, holder = sums[n, c], top[c], row[c]
                    wins = (value > held) | (r == 0)
                    top[c], row[c] = value if wins else held, r if wins else holder
                if first + n + 1 == bounds[segment + 1]:
                    for c in range(min(WIDTH, best.shape[1] - p * WIDTH)):
                        best[segment, column + np.uint64(c)], winner[segment, column + np.uint64(c)] = top[c], row[c]
                    segment += 1


def winners(rows: Tensor, bounds: Tensor, weight: Tensor, size: int | None) -> tuple[Tensor, Tensor]:
    """The maximum of rows·weightᵀ over each segment (S, out), and the row within it that gives this.

    `size` is the segments' length if they all have the same.
    """
    count = bounds.shape[0] - 1
    best = torch.empty(count, weight.shape[0], dtype=torch.float32)
    winner = torch.empty_like(best, dtype=torch.int32)
    step = max(_TASK_ROWS * count // rows.shape[0], 1)
    if rows.dtype == torch.float32 and can_screen(weight, size):
        exact = product_dtype(weight) == torch.float32
        screened_winners(rows.view(count, -1, rows.shape[1]), weight, exact, best, winner)
    elif rows.dtype == torch.float32:
        _product_max(rows, weight, bounds, step, best, winner)
    elif size is None:
        segment_max(product(rows, weight.to(rows.dtype)), bounds, best, winner)
    else:
        step, factor = in_tiles(count, size * weight.shape[0]), weight.to(rows.dtype)
        for first in range(0, count, step):
            some, y = slice(first, first + step), product(rows[first * size : (first + step) * size], factor)
            segment_max(y, bounds[first : first + step + 1], best[some], winner[some])
    return best, winner
