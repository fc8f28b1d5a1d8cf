"""What the CUDA kernels of Erik Wijmans' `pointnet2_ops` compute. Features are (B, C, N), and indices int32."""

import torch
from torch import Tensor

from pointnudge import ops

__all__ = [
    "ball_query", "furthest_point_sampling", "gather_points", "gather_points_grad", "group_points",
    "group_points_grad", "three_interpolate", "three_interpolate_grad", "three_nn",
]  # fmt: skip

_NEAR_ORIGIN = 1e-3  # of the squared norm: the kernel takes such points for padding, and never samples them


def furthest_point_sampling(xyz: Tensor, count: int) -> Tensor:
    xyz = xyz.detach()[:, :, :3]
    skipped = xyz.square().sum(2, keepdim=True) <= _NEAR_ORIGIN
    return ops.farthest_points(torch.where(skipped, xyz[:, :1], xyz), count).int()  # point 0 is taken first


def ball_query(centres: Tensor, xyz: Tensor, radius: float, count: int) -> Tensor:
    return ops.ball_query(centres.detach(), xyz.detach(), just_below(radius), count).int()


def just_below(radius: float) -> float:
    """Our ball includes its surface, and the extensions' balls do not."""
    return radius * (1 - 2**-23)


def group_points(features: Tensor, index: Tensor) -> Tensor:
    """(B, C, N) at `index` (B, ...), as (B, C, ...)."""
    columns = index.flatten(1).long()[:, None].expand(-1, features.shape[1], -1)
    return features.gather(2, columns).unflatten(2, index.shape[1:]).clone()  # callers change it in place


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Squared distances and indices. With fewer than three known points, the rest are infinitely far."""
    unknown, known = unknown.detach(), known.detach()
    index = ops.nearest(unknown, known, 3)
    squared, missing = (ops.gather(known, index) - unknown[:, :, None]).square().sum(3), (0, 3 - index.shape[2])
    return torch.nn.functional.pad(squared, missing, value=torch.inf), torch.nn.functional.pad(index, missing).int()


def three_interpolate(features: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return (group_points(features, index) * weight.detach()[:, None]).sum(3)


def group_points_grad(gradient: Tensor, index: Tensor, count: int) -> Tensor:
    columns = index.flatten(1).long()[:, None].expand(-1, gradient.shape[1], -1)
    return gradient.new_zeros(*gradient.shape[:2], count).scatter_add(2, columns, gradient.flatten(2))


def three_interpolate_grad(gradient: Tensor, index: Tensor, weight: Tensor, count: int) -> Tensor:
    return group_points_grad(gradient[..., None] * weight[:, None], index, count)


gather_points = group_points
gather_points_grad = group_points_grad
