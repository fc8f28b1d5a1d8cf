"""How visible a change is. Each measure takes one changed cloud (1, M, 3) and its clean surface."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.budget import sources
from pointnudge.clouds import radii
from pointnudge.distances import neighbour_squared, outlier_distance
from pointnudge.earth_movers import earth_movers
from pointnudge.surface import Surface, curvature_spreads

_BALL_SHARES = (0.016, 0.024, 0.032, 0.040, 0.048)
_SMALL = 2048  # points, up to which uniformity's balls hold those shares of the cloud


def curvature(xyz: Tensor, clean: Surface) -> Tensor:
    """GeoA3's curvature term, over 16 neighbours (Wen et al., 2020)."""
    return clean.curvature_error(xyz)


def curvature_spread(xyz: Tensor, clean: Surface) -> Tensor:
    """The L2 norm of the change in how much curvature varies over 4 neighbours (HiT-ADV's CSD; Lou et al., 2024)."""
    index = sources(xyz, clean.xyz)
    before = curvature_spreads(clean.xyz, clean.normals, 4).gather(1, index)
    return (curvature_spreads(xyz, ops.gather(clean.normals, index), 4) - before).norm(dim=1)


def knn_distance(xyz: Tensor, clean: Surface) -> Tensor:
    """The kNN attack's outlier penalty, over 4 neighbours as in HiT-ADV."""
    return outlier_distance(xyz, 4, 1.05)


def uniformity(xyz: Tensor, clean: Surface) -> Tensor:
    """GeoA3's uniform loss: within balls of five sizes, how far the gaps between points are from even ones.

    It is defined for the unit sphere, so the cloud is scaled as that takes the clean one there. On a large cloud
    the balls keep the number of points that they would have on a small one.
    """
    xyz, count = xyz / radii(clean.xyz)[:, None, None], min(xyz.shape[1], _SMALL)
    seeds = ops.gather(xyz, ops.farthest_points(xyz, max(count // 20, 1)))
    terms = []
    for share in _BALL_SHARES:
        size, area = max(int(share * count), 3), share * count / xyz.shape[1]
        balls = ops.gather(xyz, ops.ball_query(seeds, xyz, math.sqrt(area), size))[0]
        gaps, even = neighbour_squared(balls, 2).sqrt().mean(2), math.sqrt(math.pi * area / size)
        terms.append(((gaps - even).square() / even).mean() * (100 * share) ** 2)
    return torch.stack(terms).mean(0, keepdim=True)


def emd(xyz: Tensor, clean: Surface) -> Tensor:
    """The earth mover's distance: with equal sizes, the mean distance under the best one-to-one matching."""
    return xyz.new_tensor(
        [earth_movers(*(each[0].cpu().numpy() for each in (xyz, clean.xyz, sources(xyz, clean.xyz))))]
    )


IMPERCEPTIBILITY: dict[str, Callable[[Tensor, Surface], Tensor]] = {
    each.__name__: each for each in (curvature, curvature_spread, knn_distance, uniformity, emd)
}
