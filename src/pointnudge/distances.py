"""Distances within and between clouds (B, N, 3). All are differentiable."""

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.budget import origins


def nearest_squared(source: Tensor, target: Tensor) -> Tensor:
    """The squared distance from each point of `source` to the nearest of `target`: (B, N)."""
    return (source - ops.gather(target, ops.nearest(source, target, 1)[:, :, 0])).square().sum(2)


def chamfer(source: Tensor, target: Tensor) -> Tensor:
    """The one-way Chamfer distance: the mean of `nearest_squared`."""
    return nearest_squared(source, target).mean(1)


def neighbours(points: Tensor, k: int) -> Tensor:
    """The indices of each point's `k` nearest others: (B, N, k)."""
    return ops.nearest(points, points, k + 1)[:, :, 1:]  # the first is the point itself, or its exact twin


def neighbour_squared(points: Tensor, k: int) -> Tensor:
    """The squared distances from each point to its `k` nearest others: (B, N, k)."""
    return (ops.gather(points, neighbours(points, k)) - points[:, :, None]).square().sum(3)


def outlier_distance(points: Tensor, k: int, deviations: float) -> Tensor:
    """The mean (B,) of each point's squared distance to `k` neighbours, with 0 for points that are no outliers.

    An outlier's distance is over the cloud's mean by more than so many standard `deviations`.
    """
    spacing = neighbour_squared(points, k).mean(2)
    deviation, mean = torch.std_mean(spacing.detach(), 1, keepdim=True)
    return (spacing * (spacing > mean + deviations * deviation)).mean(1)


def distortion(xyz: Tensor, clean: Tensor) -> dict[str, Tensor]:
    """How far `xyz` (B, M, 3) is from `clean` (B, N, 3), per cloud, by each measure that `Result` lists."""
    shift = xyz - origins(xyz, clean)
    lengths = shift.norm(dim=2)
    there, back = nearest_squared(xyz, clean), nearest_squared(clean, xyz)
    return {
        "l2": lengths.norm(dim=1),
        "max_shift": lengths.amax(1),
        "max_coordinate": shift.abs().amax((1, 2)),
        "changed": shift[:, : clean.shape[1]].any(2).sum(1) + abs(xyz.shape[1] - clean.shape[1]),
        "chamfer": there.mean(1) + back.mean(1),
        "hausdorff": there.amax(1).maximum(back.amax(1)),
    }
