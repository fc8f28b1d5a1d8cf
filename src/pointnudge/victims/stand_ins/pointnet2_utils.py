"""The interface of `pointnet2_ops.pointnet2_utils`."""

import torch
from torch import Tensor, nn

from pointnudge.victims.stand_ins import pointnet2_kernels as kernels

__all__ = [
    "GroupAll", "QueryAndGroup", "ball_query", "furthest_point_sample", "gather_operation", "grouping_operation",
    "three_interpolate", "three_nn",
]  # fmt: skip

furthest_point_sample = kernels.furthest_point_sampling
gather_operation = grouping_operation = kernels.group_points
three_interpolate = kernels.three_interpolate


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return kernels.ball_query(new_xyz, xyz, radius, nsample)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    squared, index = kernels.three_nn(unknown, known)
    return squared.sqrt(), index


def _joined(xyz: Tensor, features: Tensor | None, use_xyz: bool) -> Tensor:
    if features is None:
        return xyz
    return torch.cat([xyz, features], 1) if use_xyz else features


class QueryAndGroup(nn.Module):
    """The offsets and features of the points in a ball around each centre: (B, 3 + C, S, nsample)."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        index = ball_query(self.radius, self.nsample, xyz, new_xyz)
        offsets = grouping_operation(xyz.mT, index) - new_xyz.mT[..., None]
        return _joined(offsets, None if features is None else grouping_operation(features, index), self.use_xyz)


class GroupAll(nn.Module):
    """The whole cloud as one group: (B, 3 + C, 1, N)."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        return _joined(xyz.mT[:, :, None], None if features is None else features[:, :, None], self.use_xyz)
