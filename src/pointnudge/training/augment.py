"""Random changes to training clouds. They draw from torch's global generator, which the loop seeds."""

import torch
from torch import Tensor

from pointnudge import ops


def turned(points: Tensor, up: str = "y") -> Tensor:
    """Each cloud under a random quarter turn about `up`, mirrored or not; channels 3–5 of 6 are normals."""
    first, second = (axis for axis in range(3) if axis != "xyz".index(up))
    matrix = torch.eye(3).repeat(len(points), 1, 1)
    matrix[:, [first, second]] *= torch.randint(2, (len(points), 2, 1)) * 2 - 1
    swap = torch.rand(len(points)) < 0.5
    matrix[swap, first], matrix[swap, second] = matrix[swap, second], matrix[swap, first]
    vectors = 6 if points.shape[2] == 6 else 3
    parts = [part @ matrix.to(points) for part in points[:, :, :vectors].split(3, 2)]
    return torch.cat([*parts, points[:, :, vectors:]], 2)


def stretched(points: Tensor, most: float, shift: float) -> Tensor:
    """Each axis scaled by up to `most` either way, and each cloud shifted by up to `shift`."""
    scale, offset = torch.rand(2, len(points), 1, 3).to(points) * 2 - 1
    return torch.cat([points[:, :, :3] * most**scale + shift * offset, points[:, :, 3:]], 2)


def thinned(points: Tensor, count: int, evenly: float = 0.0) -> Tensor:
    """`count` points of each cloud: by farthest-point sampling for a share `evenly` of them, else at random."""
    points = ops.gather(points, torch.rand(points.shape[:2]).argsort(1).to(points.device))
    even = round(evenly * len(points))
    if not even:
        return points[:, :count]
    chosen = ops.farthest_points(points[:even, :, :3], count)
    return torch.cat([ops.gather(points[:even], chosen), points[even:, :count]])


def noisy(points: Tensor, most: float) -> Tensor:
    """Gaussian noise whose strength, up to about `most`, varies between clouds and between points."""
    strength = most * torch.rand(len(points), 1, 1) * (0.25 + 1.5 * torch.rand(*points.shape[:2], 1) ** 2)
    return points + strength.to(points) * torch.randn_like(points)
