"""The part of PyTorch3D's `pytorch3d.ops` that classifiers use. Distances are squared, and have a gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.victims.stand_ins.pointnet2_kernels import just_below

__all__ = ["ball_query", "knn_gather", "knn_points", "masked_gather", "sample_farthest_points"]


class Neighbours(NamedTuple):
    dists: Tensor
    idx: Tensor
    knn: Tensor | None


def _search(find: Callable[[Tensor, Tensor], Tensor], p1: Tensor, p2: Tensor, lengths: tuple, k: int) -> Tensor:
    """Indices (B, P1, k) from `find` on each cloud without its padding, and −1 where there is no neighbour."""
    p1, p2 = p1.detach(), p2.detach()
    if all(each is None for each in lengths):
        parts = [find(p1, p2)]
    else:
        sizes = ([None] * len(p1) if each is None else each.tolist() for each in lengths)
        parts = [find(a[None, :m], b[None, :n]) for a, b, m, n in zip(p1, p2, *sizes, strict=True)]
    padding = [(0, k - part.shape[2], 0, p1.shape[1] - part.shape[1]) for part in parts]
    return torch.cat([functional.pad(part.long(), pad, value=-1) for part, pad in zip(parts, padding, strict=True)])


def _distances(p1: Tensor, p2: Tensor, index: Tensor, norm: int) -> Tensor:
    offsets = ops.gather(p2, index.clamp(min=0)) - p1[:, :, None]
    return (offsets.square() if norm == 2 else offsets.abs()).sum(3) * (index >= 0)


def masked_gather(points: Tensor, idx: Tensor) -> Tensor:
    """`points` (B, N, C) at `idx` (B, ...), and zeros where that is −1."""
    return ops.gather(points, idx.clamp(min=0)) * (idx >= 0)[..., None]


def knn_gather(x: Tensor, idx: Tensor, lengths: Tensor | None = None) -> Tensor:
    sizes = idx.new_full((len(x),), x.shape[1]) if lengths is None else lengths
    return masked_gather(x, torch.where(torch.arange(idx.shape[2], device=idx.device) < sizes[:, None, None], idx, -1))


def knn_points(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> Neighbours:
    """The K nearest of `p2` to each of `p1`, nearest first, padded with zeros."""

    def find(queries: Tensor, points: Tensor) -> Tensor:
        if norm == 2:
            return ops.nearest(queries, points, K)
        return torch.cdist(queries, points, norm).topk(min(K, points.shape[1]), largest=False).indices

    index = _search(find, p1, p2, (lengths1, lengths2), K)
    padded = index.clamp(min=0)
    return Neighbours(_distances(p1, p2, index, norm), padded, knn_gather(p2, padded, lengths2) if return_nn else None)


def ball_query(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> Neighbours:
    """The first K of `p2` within `radius` of each of `p1`, with indices padded by −1."""

    def find(centres: Tensor, points: Tensor) -> Tensor:
        index = ops.ball_query(centres, points, just_below(radius), K)
        is_found = functional.pad(index[:, :, 1:] > index[:, :, :1], (1, 0), value=True)  # ours pads with the first
        return torch.where(is_found & (_distances(centres, points, index[:, :, :1], 2) < radius**2), index, -1)

    index = _search(find, p1, p2, (lengths1, lengths2), K)
    return Neighbours(_distances(p1, p2, index, 2), index, masked_gather(p2, index) if return_nn else None)


def sample_farthest_points(
    points: Tensor, lengths: Tensor | None = None, K: Any = 50, random_start_point: bool = False
) -> tuple[Tensor, Tensor]:
    """Up to K points of each cloud and their indices, padded with zeros and −1."""
    sizes = [points.shape[1]] * len(points) if lengths is None else lengths.tolist()
    counts = torch.as_tensor(K).expand(len(points)).tolist()
    index = torch.full((len(points), max(counts)), -1, device=points.device)
    for size, count in set(zip(sizes, counts, strict=True)):
        rows = [row for row, each in enumerate(zip(sizes, counts, strict=True)) if each == (size, count)]
        start = torch.randint(size, (len(rows),), device=points.device) if random_start_point else None
        index[rows, : min(size, count)] = _farthest(points.detach()[rows, :size].float(), min(size, count), start)
    return masked_gather(points, index), index


def _farthest(points: Tensor, count: int, start: Tensor | None) -> Tensor:
    if points.shape[2] == 3:
        return ops.farthest_points(points, count, start).long()
    chosen = [points.new_zeros(len(points), dtype=torch.long) if start is None else start]
    gap = torch.full_like(points[:, :, 0], torch.inf)
    while len(chosen) < count:  # our op reads xyz alone, and PyTorch3D's reads every column
        gap = gap.minimum((points - ops.gather(points, chosen[-1][:, None])).square().sum(2))
        chosen.append(gap.argmax(1))
    return torch.stack(chosen, 1)
