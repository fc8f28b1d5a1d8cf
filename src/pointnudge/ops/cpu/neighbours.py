"""Farthest-point sampling, ball query and nearest neighbours.

Distances are compared as integers, through their bits. That vectorises, and it orders NaN too.
"""

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel
from pointnudge.ops.cpu.matrices import product
from pointnudge.ops.cpu.spatial import ball_query_by_grid, nearest_by_tree, suits_index

_BLOCK = 64  # queries that share one set of scratch arrays
_TILE = 2**20  # feature distances held at once
_LOW = 0xFFFFFFFF
_TOP = 0x7FFFFFFF


@numba.njit(inline="always")
def _distances(query: Array, axes: Array, out: Array) -> None:
    x, y, z = query[0], query[1], query[2]
    for j in range(axes.shape[1]):
        dx, dy, dz = axes[0, j] - x, axes[1, j] - y, axes[2, j] - z
        out[j] = dx * dx + dy * dy + dz * dz


@kernel(exact=True)
def _farthest(xyz: Array, axes: Array, chosen: Array) -> None:
    count = xyz.shape[1]
    for b in prange(len(xyz)):
        gap = np.full(count, _TOP, np.int32)
        distance = np.empty(count, np.float32)
        bits = distance.view(np.int32)
        for s in range(1, chosen.shape[1]):
            _distances(xyz[b, chosen[b, s - 1]], axes[b], distance)
            best = np.int64(-1)
            for j in range(count):
                gap[j] = min(gap[j], np.int32(bits[j] & _TOP))
                best = max(best, (np.int64(gap[j]) << 32) | (_LOW - j))
            chosen[b, s] = _LOW - (best & _LOW)


def farthest_points(xyz: Tensor, count: int, start: Tensor | None = None) -> Tensor:
    chosen = torch.zeros(len(xyz), count, dtype=torch.long)
    if start is not None:
        chosen[:, 0] = start
    _farthest(xyz, xyz.mT, chosen)
    return chosen


@kernel(exact=True)
def _ball(centres: Array, axes: Array, limit: float, out: Array) -> None:
    clouds, size, k = out.shape
    count = axes.shape[2]
    blocks = (size + _BLOCK - 1) // _BLOCK
    for task in prange(clouds * blocks):
        b, first = np.int64(task) // blocks, np.int64(task) % blocks * _BLOCK
        distance = np.empty(count, np.float32)
        hits = np.zeros(count + 1, np.int32)
        for s in range(first, min(first + _BLOCK, size)):
            _distances(centres[b, s], axes[b], distance)
            found = np.uint64(0)
            for start in range(0, count, 64):
                chunk = distance[start : start + 64]
                for j in range(len(chunk)):  # without branches: hits are too irregular to predict
                    hits[found] = start + j
                    found += np.uint64(chunk[j] <= limit)
                if found >= k:
                    break
            padding = hits[0] if found else 0
            for n in range(k):
                out[b, s, n] = hits[n] if n < found else padding


def ball_query(centres: Tensor, xyz: Tensor, radius: float, k: int) -> Tensor:
    centres, xyz = centres.detach().float(), xyz.detach().float()
    if suits_index(centres, xyz, 8192):
        return torch.stack([ball_query_by_grid(*cloud, radius, k) for cloud in zip(centres, xyz, strict=True)])
    out = torch.empty(*centres.shape[:2], k, dtype=torch.long)
    _ball(centres, xyz.mT, float(radius**2), out)
    return out


@numba.njit(inline="always")
def _scratch(count: int, k: int) -> tuple[Array, Array, Array, Array]:
    lanes = (2 * k + 63) // 64 * 64
    depth = (count + lanes - 1) // lanes
    keys = np.full((depth, lanes), _TOP, np.int32)
    return (
        keys,
        np.empty(lanes, np.int32),
        np.empty(lanes + 1, np.int32),
        np.empty(depth * lanes + 33, np.int64),
    )


@numba.njit(inline="always")
def _smallest(keys: Array, low: Array, open_lanes: Array, found: Array, out: Array) -> None:
    """The positions of the smallest `keys` (depth, lanes), in order, with ties to the lower position.

    The k-th smallest of the lanes' minima bounds the k-th smallest key, so few keys need ranking.
    """
    depth, lanes = keys.shape
    k = len(out)
    for lane in range(lanes):
        low[lane] = keys[0, lane]
    for row in range(1, depth):
        for lane in range(lanes):
            low[lane] = min(low[lane], keys[row, lane])
    below, bound = np.int64(_TOP), np.int64(-_TOP)
    for lane in range(lanes):
        below, bound = min(below, low[lane] - 1), max(bound, low[lane])
    for _ in range(10):  # bisect; any bound with k lanes under it is valid
        middle = np.int32((below + bound + 1) >> 1)
        under = np.int32(0)
        for lane in range(lanes):
            under = np.int32(under + (low[lane] <= middle))
        below, bound = (below, np.int64(middle)) if under >= k else (np.int64(middle), bound)
    opened = np.uint64(0)
    for lane in range(lanes):
        open_lanes[opened] = lane
        opened += np.uint64(low[lane] <= bound)
    size = np.uint64(0)
    for row in range(depth):
        for n in range(opened):
            column = np.uint32(open_lanes[n])
            key = np.int64(keys[row, column])
            found[size] = (key << 32) | (row * lanes + column)
            size += np.uint64(key <= bound)
    padded = (np.int64(size) + 31) // 32 * 32
    for m in range(np.int64(size), padded):
        found[m] = np.iinfo(np.int64).max
    for n in range(size):
        candidate, rank = found[n], 0
        for m in range(padded):
            rank += found[m] < candidate
        if rank < k:
            out[rank] = candidate & _LOW


@kernel(exact=True)
def _nearest_xyz(queries: Array, axes: Array, out: Array) -> None:
    clouds, size, k = out.shape
    blocks = (size + _BLOCK - 1) // _BLOCK
    for task in prange(clouds * blocks):
        b, first = np.int64(task) // blocks, np.int64(task) % blocks * _BLOCK
        keys, low, open_lanes, found = _scratch(axes.shape[2], k)
        distance = keys.ravel().view(np.float32)
        for s in range(first, min(first + _BLOCK, size)):
            _distances(queries[b, s], axes[b], distance)
            _smallest(keys, low, open_lanes, found, out[b, s])


@kernel(exact=True)
def _nearest_one(queries: Array, points: Array, best: Array, out: Array) -> None:
    """The single nearest point needs no ranking, and vectorises over the queries (B, 3, S)."""
    clouds, size = out.shape
    blocks = (size + 511) // 512
    for task in prange(clouds * blocks):
        b, first = np.int64(task) // blocks, np.int64(task) % blocks * 512
        span = slice(first, first + 512)
        x, y, z, gaps, holders = (
            queries[b, 0, span],
            queries[b, 1, span],
            queries[b, 2, span],
            best[b, span],
            out[b, span],
        )
        for j in range(points.shape[1]):
            px, py, pz = points[b, j, 0], points[b, j, 1], points[b, j, 2]
            for s in range(len(x)):
                dx, dy, dz = px - x[s], py - y[s], pz - z[s]
                gap, held, holder = dx * dx + dy * dy + dz * dz, gaps[s], holders[s]
                gaps[s] = gap if gap < held else held
                holders[s] = np.int32(j) if gap < held else holder


@kernel(exact=True)
def _lowest_scores(bits: Array, out: Array) -> None:
    size, count = bits.shape
    for task in prange((size + _BLOCK - 1) // _BLOCK):
        keys, low, open_lanes, found = _scratch(count, out.shape[1])
        flat = keys.ravel()
        first = np.int64(task) * _BLOCK
        for s in range(first, min(first + _BLOCK, size)):
            row = bits[s]
            for j in range(count):  # negative floats count down
                flat[j] = row[j] ^ ((row[j] >> 31) & _TOP)
            _smallest(keys, low, open_lanes, found, out[s])


@torch.no_grad()
def nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    queries, points = queries.detach().float(), points.detach().float()
    count = points.shape[1]
    if points.shape[2] == 3 and suits_index(queries, points, 8192):
        return torch.stack([nearest_by_tree(*cloud, min(k, count)) for cloud in zip(queries, points, strict=True)])
    if points.shape[2] == 3 and k == 1:
        holders = torch.zeros(queries.shape[:2], dtype=torch.int32)
        _nearest_one(queries.mT, points, queries.new_full(holders.shape, torch.inf), holders)
        return holders.long()[:, :, None]
    out = torch.empty(*queries.shape[:2], min(k, count), dtype=torch.long)
    if points.shape[2] == 3:
        _nearest_xyz(queries, points.mT, out)
        return out
    step = max(_TILE // count, _BLOCK)
    for cloud, asking, answers in zip(points, queries, out, strict=True):
        weight, bias = -2 * cloud, cloud.square().sum(1)
        for rows, target in zip(asking.split(step), answers.split(step), strict=True):
            _lowest_scores(product(rows, weight, bias).view(torch.int32), target)
    return out
