"""Which row of each segment wins each channel of a linear layer, found one cache-sized tile at a time.

A segment is a run of rows between two `bounds`: a cloud's points, or a centre's edges.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel, wide
from pointnudge.ops.cpu.matrices import product
from pointnudge.ops.cpu.tiles import HAS_INT8, NO_BIAS, ROWS, WIDTH, aligned_zeros, multiply, pack
from pointnudge.ops.precision import product_dtype

_TILE = 2**21  # elements of a product held at once, per thread
_TASK_ROWS = 256  # rows that meet each panel while it is in the cache
_TILE_ROWS = 2 * ROWS
_LONG = 128  # rows per segment from which choosing winners in 8 bits pays for recomputing them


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
def _product_max(
    x: Array, scales: Array | None, weight: Array, bias: Array, bounds: Array, step: int, best: Array, winner: Array
) -> None:
    """`segment_max` of a product that is never stored, its rows multiplied by `scales`. A task has `step` segments."""
    panels = aligned_zeros((len(weight) + WIDTH - 1) // WIDTH, x.shape[1] + 1, WIDTH, x)
    for p in range(len(panels)):
        pack(weight, bias, p * WIDTH, panels[p])
    for task in prange((len(best) + step - 1) // step * len(panels)):
        segment, p = int(np.int64(task)) // len(panels) * step, int(np.int64(task)) % len(panels)
        sums, leaders = aligned_zeros(1, _TILE_ROWS, WIDTH, x)[0], aligned_zeros(1, 2, WIDTH, best)[0]
        top, row = leaders[0], leaders[1].view(np.int32)
        panel, column, end = panels[p], np.uint64(p * WIDTH), bounds[min(segment + step, len(best))]
        for first in range(bounds[segment], end, _TILE_ROWS):
            count = min(_TILE_ROWS, end - first)
            multiply(x[first : first + count], panel, panel[-1], 1.0, sums)
            for n in range(count):
                r, scale = np.int32(first + n - bounds[segment]), np.float32(1) if scales is None else scales[first + n]
                for c in range(WIDTH):
                    value, held, holder = np.float32(sums[n, c]) * scale, top[c], row[c]
                    wins = (value > held) | (r == 0)
                    top[c], row[c] = value if wins else held, r if wins else holder
                if first + n + 1 == bounds[segment + 1]:
                    for c in range(min(WIDTH, best.shape[1] - p * WIDTH)):
                        best[segment, column + np.uint64(c)], winner[segment, column + np.uint64(c)] = top[c], row[c]
                    segment += 1


@kernel()
def _to_bytes(x: Array, offset: int, out: Array, scales: Array, totals: Array) -> None:
    for r in prange(len(x)):
        values, target = x[r], out[r]
        top, total = np.int32(0), np.int32(0)
        for c in range(len(values)):  # magnitudes compare as integers, which vectorises
            top = max(top, np.int32(np.float32(values[c]).view(np.int32) & 0x7FFFFFFF))
        scales[r] = max(np.int32(top).view(np.float32), np.float32(1e-30))
        factor = np.float32(127) / scales[r]
        for c in range(len(values)):
            level = np.int32(np.rint(values[c] * factor))
            target[c], total = np.uint8(level + offset), np.int32(total + level)
        totals[r] = total


@kernel()
def _winning_values(x: Array, weight: Array, winner: Array, best: Array) -> None:
    for segment in prange(len(x)):
        for o in range(len(weight)):
            row, factors, total = x[segment, winner[segment, o]], weight[o], np.float32(0)
            for c in range(len(row)):
                total += row[c] * factors[c]
            best[segment, o] = total


def _bytes(x: Tensor, offset: int) -> tuple[Tensor, Tensor, Tensor]:
    """`x` in bytes plus `offset`, four to an int32, with each row's scale and its sum before the offset.

    A scale shared by a cloud would let one far point blur all others.
    """
    out, scales = torch.empty(x.shape, dtype=torch.uint8), x.new_empty(x.shape[0])
    totals = torch.empty(x.shape[0], dtype=torch.int32)
    _to_bytes(x, offset, out, scales, totals)
    return out.view(torch.int32), scales, totals


def suits_int8(weight: Tensor, size: int | None) -> bool:
    """Whether a search in low precision should choose the winners of segments of this `size` in int8."""
    long = size is not None and size >= _LONG
    return HAS_INT8 and long and weight.shape[1] % 4 == 0 and product_dtype(weight) == torch.bfloat16


def winners(rows: Tensor, bounds: Tensor, weight: Tensor, size: int | None, in_int8: bool) -> tuple[Tensor, Tensor]:
    """The maximum of rows·weightᵀ over each segment (S, out), and the row within it that gives this.

    `size` is the segments' length if they all have the same. With `in_int8`, winners are chosen from an int8
    product, twice as fast as bfloat16, and only their values are then computed.
    """
    count = bounds.shape[0] - 1
    best = torch.empty(count, weight.shape[0], dtype=torch.float32)
    winner = torch.empty_like(best, dtype=torch.int32)
    step = max(_TASK_ROWS * count // rows.shape[0], 1)
    if in_int8:  # the processor multiplies unsigned bytes by signed ones; the bias takes the rows' offset away again
        (source, scales, _), (factor, _, totals) = _bytes(rows, 128), _bytes(weight, 0)
        _product_max(source, scales, factor, -128 * totals, bounds, step, best, winner)
        _winning_values(rows.view(count, -1, rows.shape[1]), weight, winner, best)
    elif rows.dtype == torch.float32:
        _product_max(rows, None, weight, NO_BIAS, bounds, step, best, winner)
    elif size is None:
        segment_max(product(rows, weight.to(rows.dtype)), bounds, best, winner)
    else:
        step, factor = in_tiles(count, size * weight.shape[0]), weight.to(rows.dtype)
        for first in range(0, count, step):
            some, y = slice(first, first + step), product(rows[first * size : (first + step) * size], factor)
            segment_max(y, bounds[first : first + step + 1], best[some], winner[some])
    return best, winner
