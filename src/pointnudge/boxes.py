"""Upright boxes (..., 7): the centre's x, y and z, then length, width, height and yaw.

z is up. The length lies along x at yaw 0, and yaw turns from x towards y, in radians.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_RING = ((1, 1), (-1, 1), (-1, -1), (1, -1))  # anticlockwise from above


class Detections(NamedTuple):
    """What a detector finds in one scan."""

    boxes: Tensor  # (M, 7)
    scores: Tensor  # (M,), from 0 to 1
    labels: Tensor  # (M,), numbered from 0

    def chosen(self, rows: Tensor) -> Detections:
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])


def _turned(xy: Tensor, angle: Tensor) -> Tensor:
    x, y, cos, sin = xy[..., 0], xy[..., 1], angle.cos(), angle.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


def _footprint(boxes: Tensor) -> Tensor:
    """The corners seen from above: (..., 4, 2)."""
    return boxes[..., None, :2] + _turned(boxes.new_tensor(_RING) * boxes[..., None, 3:5] / 2, boxes[..., 6:])


def corners(boxes: Tensor) -> Tensor:
    """The four corners at the bottom, in order round the box, then those above them: (..., 8, 3)."""
    ring = _footprint(boxes)
    heights = (boxes[..., None, 2:3] + side * boxes[..., None, 5:6] / 2 for side in (-1, 1))
    return torch.cat([torch.cat([ring, height.expand_as(ring[..., :1])], -1) for height in heights], -2)


def distance_to(xyz: Tensor, box: Tensor) -> Tensor:
    """How far each point (N, 3) is from one `box`; 0 inside it."""
    offsets = xyz - box[:3]
    local = torch.cat([_turned(offsets[:, :2], -box[6]), offsets[:, 2:]], 1)
    return (local.abs() - box[3:6] / 2).clamp(min=0).norm(dim=1)


def overlaps(boxes: Tensor, box: Tensor) -> Tensor:
    """The 3-D intersection over union of each of `boxes` (M, 7) with one `box`. It is differentiable."""
    low, high = (boxes[:, 2] + side * boxes[:, 5] / 2 for side in (-1, 1))
    height = (high.minimum(box[2] + box[5] / 2) - low.maximum(box[2] - box[5] / 2)).clamp(min=0)
    shared = height * _area_within(_turned(_footprint(boxes) - box[:2], -box[6]), box[3:5] / 2)
    return shared / (boxes[:, 3:6].prod(1) + box[3:6].prod() - shared).clamp(min=1e-9)


def _area_within(polygons: Tensor, half: Tensor) -> Tensor:
    """The area of each polygon (M, K, 2) inside the rectangle from −`half` to `half`.

    Clamping an outline to the rectangle gives the outline of the shared part. It bends only where an edge
    crosses one of the rectangle's four lines, so no case is special, not even edges that coincide.
    """
    edges = polygons.roll(-1, 1) - polygons
    slopes = torch.where(edges.abs() < 1e-6, 1e-6, edges)
    crossings = torch.cat(
        [(-half - polygons) / slopes, (half - polygons) / slopes, torch.zeros_like(edges[..., :1])], 2
    )
    bends = polygons[:, :, None] + crossings.clamp(0, 1).sort(2).values[..., None] * edges[:, :, None]
    x, y = bends.flatten(1, 2).clamp(-half, half).unbind(2)
    return ((x * y.roll(-1, 1) - y * x.roll(-1, 1)).sum(1) / 2).clamp(min=0)
