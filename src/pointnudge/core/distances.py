"""Distances within and between clouds (B, N, 3). All are differentiable."""

from torch import Tensor

from pointnudge import ops


def nearest_squared(source: Tensor, target: Tensor) -> Tensor:
    """The squared distance from each point of `source` to the nearest of `target`: (B, N)."""
    return (source - ops.gather(target, ops.nearest(source, target, 1)[:, :, 0])).square().sum(2)


def chamfer(source: Tensor, target: Tensor) -> Tensor:
    """The one-way Chamfer distance: the mean of `nearest_squared`."""
    return nearest_squared(source, target).mean(1)


def neighbour_squared(points: Tensor, k: int) -> Tensor:
    """The squared distances from each point to its `k` nearest others: (B, N, k)."""
    others = ops.nearest(points, points, k + 1)[:, :, 1:]  # the first is the point itself, or its exact twin
    return (ops.gather(points, others) - points[:, :, None]).square().sum(3)
