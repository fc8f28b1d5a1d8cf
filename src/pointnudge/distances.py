"""Distances within and between clouds (B, N, 3). All are differentiable."""

from torch import Tensor

from pointnudge import ops
from pointnudge.budget import origins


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


def distortion(xyz: Tensor, clean: Tensor) -> dict[str, Tensor]:
    """How far `xyz` (B, M, 3) is from `clean` (B, N, 3), per cloud, by each measure that `Result` lists."""
    shift = (xyz - origins(xyz, clean)).double()
    lengths = shift.norm(dim=2)
    there, back = nearest_squared(xyz, clean), nearest_squared(clean, xyz)
    return {
        "l2": lengths.norm(dim=1).float(),
        "max_shift": lengths.amax(1).float(),
        "max_coordinate": shift.abs().amax((1, 2)).float(),
        "changed": (lengths[:, : clean.shape[1]] > 0).sum(1) + abs(xyz.shape[1] - clean.shape[1]),
        "chamfer": there.mean(1) + back.mean(1),
        "hausdorff": there.amax(1).maximum(back.amax(1)),
    }
