"""What each column of a point is, and keeping the columns after xyz consistent while xyz moves."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.budget import sources
from pointnudge.errors import PointnudgeError

XYZ = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOURS = ("red", "green", "blue")
ROOM = ("room_x", "room_y", "room_z")  # in S3DIS blocks, each coordinate over the room's extent
INTENSITY = "intensity"
CATEGORY = "category"  # a number that is the same for all points of a cloud, such as ShapeNetPart's kind of object
UNNAMED = "unnamed"

Channels = tuple[str, ...]


def columns_of(channels: Sequence[str], group: Channels) -> slice | None:
    """Where the channels of `group`, such as `NORMALS`, stand side by side."""
    first = channels.index(group[0]) if group[0] in channels else 0
    columns = slice(first, first + len(group))
    return columns if tuple(channels[columns]) == group else None


def named(points: Tensor, channels: Sequence[str] | None = None) -> Channels:
    """The names of the columns of `points` (..., C): those given, or else those that the values prove.

    Normals are unit vectors in columns 3–5. An S3DIS block has colours there, and room coordinates after them.
    """
    width = points.shape[-1]
    if channels:
        if len(channels) != width or tuple(channels[:3]) != XYZ:
            raise PointnudgeError(f"channels must be {width} names that start with x, y and z, not {list(channels)}")
        return tuple(channels)
    known: Channels = XYZ
    if width >= 6 and are_normals(points[..., 3:6]):
        known += NORMALS
    elif width == 9 and points[..., 3:].min() >= 0 and points[..., 3:].max() <= 1.001:
        known += COLOURS + ROOM
    return known + (UNNAMED,) * (width - len(known))


def are_normals(vectors: Tensor) -> bool:
    """Whether `vectors` (..., 3) have unit length, leaving aside those that are missing."""
    sizes = vectors.float().norm(dim=-1)
    slack = 0.02 if (vectors < 0).any() else 0.001  # colours are never negative, and a grey is near unit length
    return bool(((sizes - 1).abs() < slack).sum() > 0.9 * (sizes > 0).sum())


class Following(NamedTuple):
    """Columns that change with xyz, and by how much along each axis (B, 1, 3)."""

    columns: slice
    slopes: Tensor

    def of(self, rows: Tensor) -> Following:
        return Following(self.columns, self.slopes[rows])


def following(points: Tensor, channels: Channels) -> Following | None:
    """How the room coordinates follow xyz, on each axis where they are an affine function of it."""
    if (columns := columns_of(channels, ROOM)) is None:
        return None
    xyz, room = (part - part.mean(1, keepdim=True) for part in (points[:, :, :3], points[:, :, columns]))
    slopes = ((xyz * room).sum(1, keepdim=True) / xyz.square().sum(1, keepdim=True)).nan_to_num(0, 0, 0)
    error = (room - slopes * xyz).square().mean(1, keepdim=True).sqrt()
    fits = error <= 0.1 * room.square().mean(1, keepdim=True).sqrt() + 5e-4
    return Following(columns, torch.where(fits, slopes, 0))


def with_channels(xyz: Tensor, clean: Tensor, follows: Following | None, index: Tensor | None = None) -> Tensor:
    """Whole points from `xyz` (B, M, 3): each has the other channels of the clean point at `index` (B, M)."""
    if clean.shape[2] == 3:
        return xyz
    if index is not None or xyz.shape[1] != clean.shape[1]:
        clean = ops.gather(clean, sources(xyz, clean[:, :, :3]) if index is None else index)
    if follows is None:
        return torch.cat([xyz, clean[:, :, 3:]], 2)
    columns = follows.columns
    moved = clean[:, :, columns] + follows.slopes * (xyz - clean[:, :, :3])
    return torch.cat([xyz, clean[:, :, 3 : columns.start], moved, clean[:, :, columns.stop :]], 2)
