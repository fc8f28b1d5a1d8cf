# mypy: disable-error-code="no-untyped-def"
"""Farthest-point sampling, ball query and nearest neighbours, without the matrix of distances.

As on the CPU, a distance's bits and an index make one integer key. That orders NaN, and breaks ties by index.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointnudge.ops import plain

_EXACT = {"enable_fp_fusion": False}  # round as the plain ops do, so that both choose the same points
_NONE = tl.constexpr(2**63 - 1)  # above every key


@triton.jit
def _squared(x, y, z, cloud, index, count):
    """From x, y and z to the points of `cloud` at `index`."""
    dx = x - tl.load(cloud + 3 * index, index < count, 0.0)
    dy = y - tl.load(cloud + 3 * index + 1, index < count, 0.0)
    dz = z - tl.load(cloud + 3 * index + 2, index < count, 0.0)
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _bits(distance):
    return distance.to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def query_block(queries, size, QUERIES: tl.constexpr):
    """This program's cloud, its queries' rows among all clouds', which of them exist, and their coordinates."""
    blocks = tl.cdiv(size, QUERIES)
    b = (tl.program_id(0) // blocks).to(tl.int64)
    within = tl.program_id(0) % blocks * QUERIES + tl.arange(0, QUERIES)[:, None]
    rows, real = b * size + within, within < size
    x = tl.load(queries + 3 * rows, real, 0.0)
    y = tl.load(queries + 3 * rows + 1, real, 0.0)
    z = tl.load(queries + 3 * rows + 2, real, 0.0)
    return b, rows, real, x, y, z


@triton.jit
def _farthest(xyz, gaps, chosen, count, samples, POINTS: tl.constexpr):
    b = tl.program_id(0).to(tl.int64)
    cloud, own_gaps, out = xyz + 3 * b * count, gaps + b * count, chosen + b * samples
    latest = tl.load(out)
    for s in range(1, samples):
        x, y, z = tl.load(cloud + 3 * latest), tl.load(cloud + 3 * latest + 1), tl.load(cloud + 3 * latest + 2)
        best = tl.full([POINTS], -1, tl.int64)
        for first in range(0, count, POINTS):
            index = first + tl.arange(0, POINTS)
            gap = tl.load(own_gaps + index, index < count, -1)
            gap = tl.minimum(gap, _bits(_squared(x, y, z, cloud, index, count)))
            tl.store(own_gaps + index, gap, index < count)
            best = tl.maximum(best, (gap.to(tl.int64) << 32) | (0x7FFFFFFF - index))
        latest = 0x7FFFFFFF - (tl.max(best, 0) & 0x7FFFFFFF)
        tl.store(out + s, latest)
        tl.debug_barrier()  # the next step reads the gaps


def farthest_points(xyz: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    chosen = xyz.new_zeros(len(xyz), count, dtype=torch.long)
    if start is not None:
        chosen[:, 0] = start
    gaps = xyz.new_full(xyz.shape[:2], 0x7FFFFFFF, dtype=torch.int32)
    _farthest[len(xyz),](_dense(xyz), gaps, chosen, xyz.shape[1], count, POINTS=1024, **_EXACT)
    return chosen


@triton.jit
def _ball(centres, xyz, out, size, count, k, limit, QUERIES: tl.constexpr, POINTS: tl.constexpr):
    b, rows, real, x, y, z = query_block(centres, size, QUERIES)
    found = tl.zeros([QUERIES, 1], tl.int32)
    for first in range(0, count, POINTS):
        index = first + tl.arange(0, POINTS)[None, :]
        inside = (_squared(x, y, z, xyz + 3 * b * count, index, count) <= limit) & (index < count) & real
        place = found + tl.cumsum(inside.to(tl.int32), 1) - 1
        tl.store(out + rows * k + place, index.to(tl.int64), inside & (place < k))
        found += tl.sum(inside.to(tl.int32), 1)[:, None]


def ball_query(centres: Tensor, xyz: Tensor, radius: float, k: int) -> Tensor:
    clouds, size, _ = centres.shape
    out = xyz.new_full((clouds, size, k), -1, dtype=torch.long)
    arguments = _dense(centres), _dense(xyz), out, size, xyz.shape[1], k, float(radius**2)
    _ball[clouds * triton.cdiv(size, 16),](*arguments, QUERIES=16, POINTS=128, **_EXACT)
    return torch.where(out < 0, out[:, :, :1].clamp(min=0), out)


@triton.jit
def _least_after(floor, group, length, source, count, real, x, y, z, MEMBERS: tl.constexpr, GIVEN: tl.constexpr):
    """Each query's least key above `floor`, among the `length` points of its `group`."""
    least = tl.full([floor.shape[0], MEMBERS], _NONE, tl.int64)
    for first in range(0, length, MEMBERS):
        index = group * length + first + tl.arange(0, MEMBERS)[None, :]
        if GIVEN:
            order = tl.load(source + index, real & (index < count), 0.0)
            bits = tl.where(order < 0, -1 - _bits(order), _bits(order))
        else:
            bits = _bits(_squared(x, y, z, source, index, count))
        keys = (bits.to(tl.int64) << 32) | index
        least = tl.minimum(least, tl.where((keys > floor) & (index < count), keys, _NONE))
    return tl.min(least, 1)[:, None]


@triton.jit(do_not_specialize=["k"])
def _nearest(
    queries, source, out, size, count, k,
    QUERIES: tl.constexpr, GROUPS: tl.constexpr, MEMBERS: tl.constexpr, GIVEN: tl.constexpr,
):  # fmt: skip
    """A tournament: each group of points offers its nearest, and only the winner's group is searched again.

    `source` holds the points or, if `GIVEN`, a row for each query of numbers that order them.
    """
    b, rows, real, x, y, z = query_block(queries, size, QUERIES)
    own = source + rows * count if GIVEN else source + 3 * b * count
    length, groups = tl.cdiv(count, GROUPS * MEMBERS) * MEMBERS, tl.arange(0, GROUPS)[None, :]
    offers, start = tl.full([QUERIES, GROUPS], _NONE, tl.int64), tl.full([QUERIES, 1], -_NONE, tl.int64)
    for n in range(tl.cdiv(count, length)):
        offers = tl.where(
            groups == n, _least_after(start, n, length, own, count, real, x, y, z, MEMBERS, GIVEN), offers
        )
    for n in range(k):
        best = tl.min(offers, 1)[:, None]
        tl.store(out + rows * k + n, best & 0x7FFFFFFF, real)
        group = (best & 0x7FFFFFFF).to(tl.int32) // length
        following = _least_after(best, group, length, own, count, real, x, y, z, MEMBERS, GIVEN)
        offers = tl.where(groups == group, following, offers)


def nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    (clouds, size, channels), count = queries.shape, points.shape[1]
    if channels < 3 or not size:
        return plain.nearest(queries, points, k)
    out = points.new_empty(clouds, size, min(k, count), dtype=torch.long)
    source = _dense(points) if channels == 3 else plain.feature_order(queries, points)
    _nearest[clouds * triton.cdiv(size, 16),](
        _dense(queries[:, :, :3]), source, out, size, count, min(k, count),
        QUERIES=16, GROUPS=16, MEMBERS=64, GIVEN=channels != 3, **_EXACT,
    )  # fmt: skip
    return out


def _dense(xyz: Tensor) -> Tensor:
    return xyz.detach().float().contiguous()
