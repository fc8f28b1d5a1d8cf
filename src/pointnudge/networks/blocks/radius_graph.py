"""Graphs on one scan, whose edges join everything within a radius."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnudge import ops

_EDGES = 2**13  # handled at once: their features then fit the processor's cache


def _tree(xyz: Tensor) -> Any:
    from scipy.spatial import KDTree  # slow to import, and every model's loading comes through this module

    return KDTree(xyz.detach().cpu().numpy(), leafsize=32, balanced_tree=False, compact_nodes=False)


def voxel_representatives(xyz: Tensor, size: float) -> Tensor:
    """The row of the point nearest each voxel's centroid.

    The grid has a corner at the origin. One that started at the scan's edge would move with a single far point.
    """
    points = xyz.cpu().double().numpy()
    cells = np.floor(points / size).astype(np.int64)
    _, voxel, counts = np.unique(cells @ np.array([2**42, 2**21, 1]), return_inverse=True, return_counts=True)
    centroids = np.stack([np.bincount(voxel, axis, len(counts)) / counts for axis in points.T], 1)
    order = np.lexsort((np.square(points - centroids[voxel]).sum(1), voxel))
    return torch.from_numpy(order[counts.cumsum() - counts]).to(xyz.device)


def near_any(xyz: Tensor, others: Tensor, radius: float) -> Tensor:
    """Which of `xyz` have one of `others` within `radius`, erring towards yes."""
    gaps, _ = _tree(others).query(xyz.cpu().numpy(), distance_upper_bound=radius * 1.001)
    return torch.from_numpy(np.isfinite(gaps)).to(xyz.device)


def radius_max(
    features: Tensor, xyz: Tensor, centres: Tensor, origins: Tensor, radius: float, layers: Sequence[ops.Layer]
) -> Tensor:
    """For each centre, the maximum of `layers` on [features, xyz − its origin], over the points within `radius`."""
    first, *rest = layers
    if not len(centres):
        return features.new_zeros(0, len(rest[-1].weight))
    point_term = torch.addmm(first.bias, torch.cat([features, xyz], 1), first.weight.T)[None]
    centre_term = -(origins @ first.weight[:, -3:].T)[None]
    counts = _tree(xyz).query_ball_point(centres.detach().cpu().numpy(), radius * 1.001, return_length=True)
    order = counts.argsort(kind="stable")  # centres with about as many neighbours share a padded table
    pooled = []
    for rows in np.split(order, np.flatnonzero(np.diff(counts[order].cumsum() // _EDGES)) + 1):
        index = ops.ball_query(centres.detach()[None, rows], xyz.detach()[None], radius, int(counts[rows[-1]]))
        pooled.append(ops.edge_max(point_term, centre_term[:, rows], index, first.slope, rest)[0])
    return torch.cat(pooled)[order.argsort()]
