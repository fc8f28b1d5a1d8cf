"""Objectives for the networks that rebuild a cloud: the auto-encoder and the defences'."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.distances import chamfer
from pointnudge.networks import Network
from pointnudge.networks.architectures.occupancy import EXTENT, OccupancyNetwork, boxed
from pointnudge.training.augment import noisy, stretched, thinned
from pointnudge.training.objectives import Objective
from pointnudge.training.solids import CLASSES, INSIDE, SURFACE_POINTS

_POSITIONS = 768  # labelled per shape and step


def _two_way_chamfer(rebuilt: Tensor, points: Tensor) -> Tensor:
    return (chamfer(rebuilt, points) + chamfer(points, rebuilt)).mean()


class Autoencoding(Objective):
    measure = "negative Chamfer distance"

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points = self.turned(self.clouds(rows))
        return _two_way_chamfer(network(thinned(points, round(points.shape[1] * resolution))), points)


class Upsampling(Objective):
    """From a noisy part of each cloud to the whole of it."""

    measure = "negative Chamfer distance"

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points = stretched(self.turned(self.clouds(rows)), 1.1, 0.0)
        given = noisy(thinned(points, round(1024 * resolution)), self.recipe.noise)
        return _two_way_chamfer(network(given), points)


class Occupancy(Objective):
    """Whether positions are within the shape: exactly for solids, and for bare clouds, near the surface."""

    measure = "negative cross-entropy"

    def network_settings(self) -> dict[str, Any]:
        return {"shell": self.data.classes != CLASSES}

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        assert isinstance(network, OccupancyNetwork)
        solid = self.data.classes == CLASSES
        network.settings |= self.network_settings()  # also where it is fine-tuned on the other kind of data
        points = stretched(self.turned(self.clouds(rows)), 1.15, 0.0)
        centre, scale = boxed(points[:, :SURFACE_POINTS] if solid else points)
        points = (points - centre) / scale
        if solid:
            assert self.data.labels is not None
            chosen = torch.randint(SURFACE_POINTS, points.shape[1], (_POSITIONS,))
            positions, inside = points[:, chosen], self.data.labels[rows][:, chosen].to(self.device) == INSIDE
            points = points[:, :SURFACE_POINTS]
        else:
            near = thinned(points, _POSITIONS * 3 // 4)
            anywhere = (2 * torch.rand(len(points), _POSITIONS // 4, 3).to(points) - 1) * EXTENT
            positions = torch.cat([near + (0.01 + 1.5 * self.recipe.shell) * torch.randn_like(near), anywhere], 1)
            inside = surface_distance(positions, points) < self.recipe.shell
        logits = network(noisy(thinned(points, network.inputs), self.recipe.noise), positions)
        return functional.binary_cross_entropy_with_logits(logits, inside.float())


def surface_distance(positions: Tensor, points: Tensor) -> Tensor:
    """An estimate of the distance to the surface behind `points`: to the plane of the three nearest.

    Beyond the usual gap between points, the distance to the nearest takes over, so surfaces have edges.
    """
    first, second, third = (ops.gather(points, ops.nearest(positions, points, 3)) - positions[:, :, None]).unbind(2)
    normal = functional.normalize(torch.linalg.cross(second - first, third - first), dim=2, eps=1e-20)
    gap = (second - first).norm(dim=2).mean(1, keepdim=True)
    return (normal * first).sum(2).abs().maximum(first.norm(dim=2) - 0.7 * gap)
