"""Which row of each segment wins each channel of a linear layer, found one cache-sized tile at a time.

A segment is a run of rows between two `bounds`: a cloud's points, or a centre's edges.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel, wide
from pointnudge.ops.cpu.matrices import product

_TILE = 2**20  # elements of a product held at once, per thread
_LONG = 128  # rows per segment from which choosing winners in 8 bits pays for recomputing them


def in_tiles(count: int, elements_each: int) -> int:
    """How many of `count` items to handle at once."""
    return min(count, max(_TILE // max(elements_each, 1), 1) * torch.get_num_threads())


@kernel()
def segment_max(y: Array, scales: Array | None, bounds: Array, best: Array, winner: Array) -> None:
    """The maximum of each segment of `y`, its rows multiplied by `scales`."""
    for segment in prange(len(best)):
        first = bounds[segment] - bounds[0]
        top, row = best[segment], winner[segment]
        scale = np.float32(1) if scales is None else scales[first]
        for c in range(len(top)):
            top[c] = np.float32(wide(y[first, c])) * scale
            row[c] = 0
        for r in range(1, bounds[segment + 1] - bounds[segment]):
            values, scale = y[first + r], np.float32(1) if scales is None else scales[first + r]
            for c in range(len(top)):
                value, held, holder = np.float32(wide(values[c])) * scale, top[c], row[c]
                top[c] = value if value > held else held
                row[c] = np.int32(r) if value > held else holder


@kernel()
def _to_bytes(x: Array, out: Array, scales: Array) -> None:
    for r in prange(len(x)):
        values, target = x[r], out[r]
        top = np.int32(0)
        for c in range(len(values)):  # magnitudes compare as integers, which vectorises
            top = max(top, np.int32(np.float32(wide(values[c])).view(np.int32) & 0x7FFFFFFF))
        scales[r] = max(np.int32(top).view(np.float32), np.float32(1e-30))
        factor = np.float32(127) / scales[r]
        for c in range(len(values)):
            target[c] = np.int8(np.int32(np.rint(wide(values[c]) * factor)))


@kernel()
def _winning_values(x: Array, weight: Array, winner: Array, best: Array) -> None:
    for segment in prange(len(x)):
        for o in range(len(weight)):
            row, factors, total = x[segment, winner[segment, o]], weight[o], np.float32(0)
            for c in range(len(row)):
                total += wide(row[c]) * factors[c]
            best[segment, o] = total


def _bytes(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` in int8, and each row's scale. A scale shared by a cloud would let one far point blur all others."""
    out, scales = torch.empty(x.shape, dtype=torch.int8), torch.empty(len(x), dtype=torch.float32)
    _to_bytes(x, out, scales)
    return out, scales


def winners(rows: Tensor, bounds: Tensor, weight: Tensor, size: int | None, in_int8: bool) -> tuple[Tensor, Tensor]:
    """The maximum of rows·weightᵀ over each segment (S, out), and the row within it that gives this.

    `size` is the segments' length if they all have the same. With `in_int8`, long segments choose their
    winners from an int8 product, twice as fast as bfloat16, and only those values are then computed.
    """
    count = len(bounds) - 1
    best = torch.empty(count, len(weight), dtype=torch.float32)
    winner = torch.empty_like(best, dtype=torch.int32)
    if size is None:
        segment_max(product(rows, weight.to(rows.dtype)), None, bounds, best, winner)
        return best, winner
    in_int8 = in_int8 and size >= _LONG
    factor = _bytes(weight)[0].T if in_int8 else weight.to(rows.dtype)
    source, scales = _bytes(rows) if in_int8 else (rows, None)
    step = in_tiles(count, size * len(weight))
    for first in range(0, count, step):
        some = slice(first, first + step)
        tile = source[first * size : (first + step) * size]
        y = torch._int_mm(tile, factor) if in_int8 else product(tile, factor)
        its_scales = None if scales is None else scales[first * size :]
        segment_max(y, its_scales, bounds[first : first + step + 1], best[some], winner[some])
    if in_int8:
        _winning_values(rows.view(count, size, -1), weight, winner, best)
    return best, winner
