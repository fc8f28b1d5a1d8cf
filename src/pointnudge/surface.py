"""The surface that a cloud (B, N, 3) samples: its normals and its curvature."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.channels import NORMALS, Channels, columns_of
from pointnudge.distances import neighbours


@torch.no_grad()
def estimated_normals(xyz: Tensor, k: int = 20) -> Tensor:
    """Unit normals of either sign: the direction in which each point's `k` nearest vary least."""
    near = ops.gather(xyz, ops.nearest(xyz, xyz, k))
    near = near - near.mean(2, keepdim=True)
    return torch.linalg.eigh((near.mT @ near).cpu()).eigenvectors[..., 0].to(xyz)  # not every device has eigh


def normals_of(points: Tensor, channels: Channels) -> Tensor:
    """The unit normals that `points` (B, N, C) carry, and estimates where they carry none."""
    columns = columns_of(channels, NORMALS)
    given = torch.zeros_like(points[:, :, :3]) if columns is None else functional.normalize(points[..., columns], dim=2)
    known = given.any(2, keepdim=True)
    return given if known.all() else torch.where(known, given, estimated_normals(points[:, :, :3].contiguous()))


def across(vectors: Tensor, normals: Tensor) -> Tensor:
    """The part of `vectors` that leaves the surface. The rest is in the tangent plane."""
    return (vectors * normals).sum(2, keepdim=True) * normals


def curvatures(xyz: Tensor, normals: Tensor, k: int) -> Tensor:
    """GeoA3's curvature (B, N): the mean sine of the angle from a point's tangent plane to its `k` neighbours."""
    edges = ops.gather(xyz, neighbours(xyz, k)) - xyz[:, :, None]
    heights = (edges @ normals[..., None])[..., 0].abs()
    return (heights * edges.square().sum(3).clamp(min=1e-20).rsqrt()).mean(2)


def curvature_spreads(xyz: Tensor, normals: Tensor, k: int) -> Tensor:
    """The standard deviation of the curvature over each point's `k` neighbours: (B, N)."""
    return ops.gather(curvatures(xyz, normals, k)[:, :, None], neighbours(xyz, k))[..., 0].std(2)


class Surface:
    """Clean clouds with their normals and curvature, for comparing changed clouds with."""

    def __init__(self, points: Tensor, channels: Channels, k: int = 16) -> None:
        self.xyz, self._points, self._channels, self._k = points[:, :, :3].contiguous(), points, channels, k

    @cached_property
    def normals(self) -> Tensor:
        return normals_of(self._points, self._channels)

    @cached_property
    def curvatures(self) -> Tensor:
        return curvatures(self.xyz, self.normals, self._k)

    def curvature_error(self, xyz: Tensor) -> Tensor:
        """The mean squared difference (B,) between each point's curvature and that of the nearest clean point."""
        index = ops.nearest(xyz, self.xyz, 1)[:, :, 0]
        changed = curvatures(xyz, ops.gather(self.normals, index), self._k)
        return (changed - self.curvatures.gather(1, index)).square().mean(1)
