"""Keeping the channels after xyz consistent while xyz moves."""

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.core.budget import sources

ROOM = slice(6, 9)  # S3DIS blocks: each coordinate over the room's extent


def room_slopes(points: Tensor) -> Tensor | None:
    """How channels 6–8 of 9 follow xyz (B, 1, 3), for each axis where they are an affine function of it."""
    if points.shape[2] != 9:
        return None
    xyz, room = (part - part.mean(1, keepdim=True) for part in (points[:, :, :3], points[:, :, ROOM]))
    slopes = ((xyz * room).sum(1, keepdim=True) / xyz.square().sum(1, keepdim=True)).nan_to_num(0, 0, 0)
    error = (room - slopes * xyz).square().mean(1, keepdim=True).sqrt()
    return torch.where(error <= 0.1 * room.square().mean(1, keepdim=True).sqrt() + 5e-4, slopes, 0)


def with_channels(xyz: Tensor, clean: Tensor, slopes: Tensor | None, index: Tensor | None = None) -> Tensor:
    """Whole points from `xyz` (B, M, 3): each has the other channels of the clean point at `index` (B, M)."""
    if clean.shape[2] == 3:
        return xyz
    if index is not None or xyz.shape[1] != clean.shape[1]:
        clean = ops.gather(clean, sources(xyz, clean[:, :, :3]) if index is None else index)
    if slopes is None:
        return torch.cat([xyz, clean[:, :, 3:]], 2)
    return torch.cat([xyz, clean[:, :, 3:6], clean[:, :, ROOM] + slopes * (xyz - clean[:, :, :3])], 2)
