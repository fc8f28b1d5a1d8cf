"""Random changes to training clouds. They draw from torch's global generator, which the loop seeds."""

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.channels import NORMALS, XYZ, Channels, columns_of
from pointnudge.clouds import radii


def mapped(points: Tensor, matrices: Tensor, channels: Channels, offset: Tensor | float = 0.0) -> Tensor:
    """Each cloud's xyz times its matrix (B, 3, 3), plus `offset`. Normals follow; other channels stay as they are."""
    result = points.clone()
    result[:, :, :3] = points[:, :, :3] @ matrices + offset
    if (normals := columns_of(channels[: points.shape[2]], NORMALS)) is not None:
        result[:, :, normals] = functional.normalize(points[:, :, normals] @ matrices.inverse().mT, dim=2)
    return result


def turned(points: Tensor, up: str = "y", channels: Channels = XYZ) -> Tensor:
    """Each cloud under a random quarter turn about `up`, mirrored or not."""
    first, second = (axis for axis in range(3) if axis != "xyz".index(up))
    matrix = torch.eye(3).repeat(len(points), 1, 1)
    matrix[:, [first, second]] *= torch.randint(2, (len(points), 2, 1)) * 2 - 1
    swap = torch.rand(len(points)) < 0.5
    matrix[swap, first], matrix[swap, second] = matrix[swap, second], matrix[swap, first]
    return mapped(points, matrix.to(points), channels)


def stretched(points: Tensor, most: float, shift: float, channels: Channels = XYZ) -> Tensor:
    """Each axis scaled by up to `most` either way, and each cloud shifted by up to `shift` of its radius."""
    scale, offset = torch.rand(2, len(points), 3).to(points) * 2 - 1
    offset = shift * radii(points)[:, None] * offset
    return mapped(points, torch.diag_embed(most**scale), channels, offset[:, None])


def thinned(points: Tensor, count: int, evenly: float = 0.0) -> Tensor:
    """`count` points of each cloud: by farthest-point sampling for a share `evenly` of them, else at random."""
    points = ops.gather(points, torch.rand(points.shape[:2]).argsort(1).to(points.device))
    even = round(evenly * len(points))
    if not even:
        return points[:, :count]
    chosen = ops.farthest_points(points[:even, :, :3], count)
    return torch.cat([ops.gather(points[:even], chosen), points[even:, :count]])


def respaced(points: Tensor, count: int, evenly: float) -> Tensor:
    """As `thinned`, also where too few points are dropped to space the rest evenly: midpoints are added first."""
    even = round(evenly * len(points))
    if not even or 2 * count <= points.shape[1]:
        return thinned(points, count, evenly)
    some = points[:even]
    near = ops.nearest(some[:, :, :3], some[:, :, :3], 6)
    midpoints = (some[:, :, None] + ops.gather(some, near[:, :, 2::3])).flatten(1, 2) / 2
    return torch.cat([thinned(torch.cat([some, midpoints], 1), count, 1.0), thinned(points[even:], count)])


def noisy(points: Tensor, most: float) -> Tensor:
    """Gaussian noise whose strength, up to about `most`, varies between clouds and between points."""
    strength = most * torch.rand(len(points), 1, 1) * (0.25 + 1.5 * torch.rand(*points.shape[:2], 1) ** 2)
    return points + strength.to(points) * torch.randn_like(points)
