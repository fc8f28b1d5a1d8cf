"""The winners of a linear layer over long segments, found from an int8 product at a quarter of the cost.

A search takes the int8 product's winners as they are. Otherwise the Cauchy-Schwarz inequality bounds each product's
rounding error, and the rows that could still win, about one in a hundred, are multiplied again in float32. The
result is then the float32 maximum.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel, part
from pointnudge.ops.cpu.tiles import HAS_INT8, TILE_ROWS, WIDTH, aligned_zeros, multiply, pack

_LONG = 128  # rows per segment from which screening pays
_CHUNK = 86 * TILE_ROWS  # rows whose int8 products stay in the cache until they are screened
_OFFSET = 128  # of the rows' bytes: the processor multiplies unsigned bytes by signed ones
_ROUNDING = 2.0**-22  # per term of a float32 sum: four times its worst rounding error
_STEP, _LENGTH, _ERROR = range(3)  # what `_to_bytes` records of a row


def can_screen(weight: Tensor, size: int | None) -> bool:
    """Whether segments of this `size` suit `screened_winners`."""
    return HAS_INT8 and size is not None and size >= _LONG and weight.shape[1] >= 32 and weight.shape[1] % 4 == 0


@kernel()
def _to_bytes(x: Array, offset: int, centres: Array, out: Array, sizes: Array, totals: Array) -> None:
    """Round each row of `x` (S, N, C), less its segment's centre, to whole steps of its own, and add `offset`.

    A step shared by a cloud would let one far point blur all others.
    """
    count = x.shape[1]
    for number in prange(len(x) * count):
        s, r = np.int64(number) // count, np.int64(number) % count
        values, centre, target = x[s, r], centres[s], out[s, r]
        top, total = np.int32(0), np.int32(0)
        length = error = whole = np.float32(0)
        for c in range(len(values)):  # magnitudes compare as integers, which vectorises
            top = max(top, np.int32(np.float32(values[c] - centre[c]).view(np.int32) & 0x7FFFFFFF))
        step = max(np.int32(top).view(np.float32), np.float32(1e-30)) / np.float32(127)
        factor = np.float32(1) / step
        for c in range(len(values)):
            exact = (values[c] - centre[c]) * factor
            level = np.rint(exact)
            target[c], total = np.uint8(np.int32(level) + offset), np.int32(total + np.int32(level))
            length, error, whole = length + level * level, error + (exact - level) ** 2, whole + values[c] * values[c]
        slack = np.float32(_ROUNDING * len(values)) * (np.sqrt(whole) + step * np.sqrt(length))
        sizes[s, r, _STEP], sizes[s, r, _LENGTH] = step, step * np.sqrt(length)
        sizes[s, r, _ERROR], totals[s, r] = step * np.sqrt(error) + slack, total


def _in_bytes(x: Tensor, offset: int, centres: Tensor) -> tuple[Array, Array, Array]:
    """The bytes, four to an int32; each row's step, rounded length and rounding error; and its sum of steps."""
    segments, count, _ = x.shape
    out, sizes = np.empty(x.shape, np.uint8), np.empty((segments, count, 3), np.float32)
    totals = np.empty((segments, count), np.int32)
    _to_bytes(x, offset, centres, out, sizes, totals)
    return out.view(np.int32), sizes, totals


def _not_below(_: Any, values: Any, limits: Any) -> Any:
    """In a kernel: a bit for each of `WIDTH` float32 `values`, set if it is above its limit or not a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), WIDTH).as_pointer()
        starts = [
            context.make_array(kind)(context, builder, each).data
            for kind, each in zip(signature.args, arguments, strict=True)
        ]
        above = builder.fcmp_unordered(">", *(builder.load(builder.bitcast(each, vector), align=4) for each in starts))
        return builder.zext(builder.bitcast(above, ir.IntType(WIDTH)), ir.IntType(64))

    return numba.uint64(values, limits), generate


not_below: Any = intrinsic(_not_below)
trailing_zeros: Any = numbers.trailing_zeros


@part
def _dot(x: Array, r: Any, weight: Array, o: Any) -> Any:
    total = np.float32(0)
    for c in range(x.shape[1]):
        total += x[np.uint64(r), c] * weight[np.uint64(o), c]
    return total


@part
def _estimate(x_bytes: Array, sizes: Array, panel: Array, errors: Array, highest: Array, pairs: Array) -> None:
    """Each channel's int8 winner as `pairs` and, if there is room, the `highest` that each product can be."""
    sums, room = aligned_zeros(1, TILE_ROWS, WIDTH, x_bytes)[0], aligned_zeros(1, 2, WIDTH, errors)[0]
    top, row, per_error, per_length = room[0], room[1].view(np.int32), errors[0], errors[1]
    for first in range(0, len(x_bytes), TILE_ROWS):
        count = min(TILE_ROWS, len(x_bytes) - first)
        multiply(x_bytes[first : first + count], panel, panel[-1], 1.0, sums)
        for n in range(count):
            r = np.int32(first + n)
            step, length, error = sizes[r, _STEP], sizes[r, _LENGTH], sizes[r, _ERROR]
            for c in range(WIDTH):
                value, held, holder = np.float32(sums[n, c]) * step, top[c], row[c]
                wins = (value > held) | (r == 0)
                top[c], row[c] = value if wins else held, r if wins else holder
            if len(highest):
                target = highest[r]
                for c in range(WIDTH):
                    target[c] = np.float32(sums[n, c]) * step + error * per_error[c] + length * per_length[c]
    for c in range(WIDTH):
        pairs[c] = row[c] * WIDTH + c


@part
def _rivals(highest: Array, limit: Array, width: int, pairs: Array) -> int:
    """List the products in the first `width` channels that can be above their `limit`, and count them."""
    found = 0
    for r in range(len(highest)):
        bits = not_below(highest[r], limit) & (~np.uint64(0) >> np.uint64(64 - width))
        while bits:
            pairs[found] = np.uint64(r * WIDTH) + trailing_zeros(bits)
            found, bits = found + 1, bits & (bits - np.uint64(1))
    return found


@part
def _screen_panel(
    x: Array,
    centre: Array,
    x_bytes: Array,
    x_sizes: Array,
    weight: Array,
    panel: Array,
    weight_sizes: Array,
    exact: bool,
    best: Array,
    winner: Array,
) -> None:
    """One segment in one panel's channels. Estimates are in units of each channel's step."""
    errors, limit = np.zeros((2, WIDTH), np.float32), np.zeros(WIDTH, np.float32)
    highest = np.empty((min(_CHUNK, len(x)) if exact else 0, WIDTH), np.float32)
    pairs = np.empty((len(highest) + 1) * WIDTH, np.uint32)  # row × WIDTH + channel, to multiply in float32
    for c in range(len(weight)):
        step, length, error = weight_sizes[c, _STEP], weight_sizes[c, _LENGTH], weight_sizes[c, _ERROR]
        errors[0, c], errors[1, c] = (length + error) / step, error / step
    for start in range(0, len(x), _CHUNK):
        end, found = min(start + _CHUNK, len(x)), len(weight)
        _estimate(x_bytes[start:end], x_sizes[start:end], panel, errors, highest, pairs)
        for turn in range(1 + exact):  # the int8 winners, then their rivals; one loop, so that both round alike
            if turn:
                for c in range(len(weight)):
                    limit[c] = (best[c] - _dot(centre, np.int64(0), weight, c)) / weight_sizes[c, _STEP]
                found = _rivals(highest[: end - start], limit, len(weight), pairs)
            for n in range(found):
                r, o = start + np.int64(pairs[n] // WIDTH), np.int64(pairs[n] % WIDTH)
                value, held, holder = _dot(x, r, weight, o), best[o], winner[o]
                wins = (value > held) | ((value == held) & (r < holder)) | (start + turn == 0)
                best[o], winner[o] = value if wins else held, r if wins else holder


@kernel()
def _screen(
    x: Array,
    centres: Array,
    x_bytes: Array,
    x_sizes: Array,
    weight: Array,
    weight_bytes: Array,
    weight_sizes: Array,
    bias: Array,
    exact: bool,
    best: Array,
    winner: Array,
) -> None:
    panels = aligned_zeros((len(weight) + WIDTH - 1) // WIDTH, weight_bytes.shape[1] + 1, WIDTH, x_bytes)
    for p in range(len(panels)):
        pack(weight_bytes, bias, p * WIDTH, panels[p])
    for task in prange(len(x) * len(panels)):
        s, p = int(np.int64(task)) // len(panels), int(np.int64(task)) % len(panels)
        some = slice(p * WIDTH, (p + 1) * WIDTH)
        _screen_panel(
            x[s], centres[s : s + 1], x_bytes[s], x_sizes[s], weight[some], panels[p], weight_sizes[some],
            exact, best[s, some], winner[s, some],
        )  # fmt: skip


def screened_winners(x: Tensor, weight: Tensor, exact: bool, best: Tensor, winner: Tensor) -> None:
    """Fill `best` and `winner` (S, out) for the segments `x` (S, N, C). Centring them changes no winner."""
    step = x.shape[1] // 5
    centres = x[:, step // 2 :: step].median(1).values  # a far point would drag a mean, and blur all the others
    x_bytes, x_sizes, _ = _in_bytes(x, _OFFSET, centres)
    (weight_bytes,), (weight_sizes,), (totals,) = _in_bytes(weight[None], 0, torch.zeros_like(centres))
    _screen(x, centres, x_bytes, x_sizes, weight, weight_bytes, weight_sizes, -_OFFSET * totals, exact, best, winner)
