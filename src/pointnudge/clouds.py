"""Batches of clouds that may differ in size."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.errors import PointnudgeError


class Clouds(NamedTuple):
    points: Tensor  # (B, N, C), padded with zeros
    lengths: Tensor | None = None  # (B,), or None when every cloud has N points


def unequal(lengths: Tensor) -> Tensor | None:
    """`lengths`, or None when they are all the same."""
    return lengths if len(lengths.unique()) > 1 else None


def as_tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def checked(points: Any, lengths: Any = None) -> Clouds:
    """Float32 clouds from what a user passed, or an error that says what is wrong with it."""
    points = as_tensor(points).float()
    if points.ndim != 3 or points.shape[2] < 3 or 0 in points.shape:
        raise PointnudgeError(f"clouds must be (batch, points, channels ≥ 3), not {tuple(points.shape)}")
    if points.shape[1] in (3, 6, 9) and points.shape[2] >= 32:
        raise PointnudgeError(f"clouds must be (batch, points, channels), and {tuple(points.shape)} looks transposed")
    if lengths is None:
        return Clouds(points)
    lengths = as_tensor(lengths).long().cpu()
    if lengths.shape != points.shape[:1] or lengths.min() < 1 or lengths.max() > points.shape[1]:
        raise PointnudgeError(f"lengths must be {len(points)} numbers from 1 to {points.shape[1]}")
    return Clouds(points, lengths)


def valid_mask(clouds: Clouds) -> Tensor:
    """Which rows are points rather than padding: (B, N)."""
    count = clouds.points.shape[1]
    lengths = torch.full((len(clouds.points),), count) if clouds.lengths is None else clouds.lengths
    return (torch.arange(count) < lengths[:, None]).to(clouds.points.device)


def by_size(clouds: Clouds, most_points: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Row numbers and unpadded points, in batches of equal-sized clouds with about `most_points` points."""
    points, lengths = clouds
    if lengths is None:
        step = max(most_points // points.shape[1], 1)
        yield from zip(torch.arange(len(points)).split(step), points.split(step), strict=True)
        return
    for size in lengths.unique().tolist():
        for rows in (lengths == size).nonzero()[:, 0].split(max(most_points // size, 1)):
            yield rows, points[rows, :size]


def merged(rows: Sequence[Tensor], parts: Sequence[Tensor]) -> Tensor:
    """The inverse of `by_size` for any result: `parts` in row order, with zeros padding axis 1."""
    if parts[0].ndim > 1 and len(sizes := {part.shape[1] for part in parts}) > 1:
        parts = [padded(part, max(sizes)) for part in parts]
    whole = parts[0] if len(parts) == 1 else torch.cat(list(parts))
    order = torch.cat(list(rows))
    return whole if bool((order[1:] > order[:-1]).all()) else whole[order.argsort()]


def padded(values: Tensor, size: int) -> Tensor:
    """`values` with zeros added along axis 1, up to `size`."""
    return torch.cat([values, values.new_zeros(len(values), size - values.shape[1], *values.shape[2:])], 1)


def merged_clouds(rows: Sequence[Tensor], parts: Sequence[Clouds]) -> Clouds:
    lengths = merged(rows, [valid_mask(part).sum(1).cpu() for part in parts])
    return Clouds(merged(rows, [part.points for part in parts])[:, : int(lengths.max())], unequal(lengths))


def kept(points: Tensor, keep: Tensor) -> Clouds:
    """The points where `keep` (B, N) holds, in their order."""
    lengths = keep.sum(1).cpu()
    order = (~keep).to(torch.uint8).argsort(dim=1, stable=True)[:, : int(lengths.max())]
    survivors = torch.where(keep.gather(1, order)[:, :, None], ops.gather(points, order), 0)
    return Clouds(survivors, unequal(lengths))


def repeated(clouds: Clouds) -> Tensor:
    """The clouds with copies of their first point in place of padding."""
    if clouds.lengths is None:
        return clouds.points
    return torch.where(valid_mask(clouds)[:, :, None], clouds.points, clouds.points[:, :1])


def radii(points: Tensor) -> Tensor:
    """Each cloud's size: the distance from its centroid to its farthest point."""
    xyz = points[:, :, :3]
    return (xyz - xyz.mean(1, keepdim=True)).norm(dim=2).amax(1)


def centroids(clouds: Clouds) -> Tensor:
    """Each cloud's mean position: (B, 1, 3)."""
    mask = valid_mask(clouds)[:, :, None]
    return (clouds.points[:, :, :3] * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True)


def with_xyz(clouds: Clouds, xyz: Tensor) -> Clouds:
    """The clouds at other positions, with the channels that they had."""
    return Clouds(torch.cat([xyz, clouds.points[:, :, 3:]], 2), clouds.lengths)


def unit_sphere(clouds: Clouds) -> Tensor:
    """Each cloud's xyz, centred and scaled to radius 1."""
    xyz = repeated(clouds)[:, :, :3] - centroids(clouds)
    return xyz / xyz.norm(dim=2, keepdim=True).amax(1, keepdim=True).clamp(min=1e-30)


def in_unit_sphere(clouds: Clouds) -> bool:
    """Whether most of the clouds are about centred and of radius 1, as normalised data sets have them."""
    reach = repeated(clouds)[:, :, :3].norm(dim=2).amax(1)
    return bool(centroids(clouds).norm(dim=2).median() < 0.25 and 0.8 < reach.median() < 1.25)
