"""Approximations of the 3 corruptions of ModelNet40-C that sample a shape's surface anew.

The originals render the mesh, or start from twice the points. Here new points are put between near neighbours.
"""

import numpy as np
from numpy.random import Generator

from pointnudge.corruptions.cloud import Cloud
from pointnudge.corruptions.shapes import ShapeCorruption, in_unit_box, share_of

_NEIGHBOURS = 6
_FLIP_RADIUS = 60  # times the distance to the viewer; larger values let more points show through gaps in a surface


def _denser(cloud: Cloud, count: int, random: Generator) -> Cloud:
    """`cloud` filled up to `count` points, each new one in a triangle of a point and two of its neighbours."""
    from scipy.spatial import KDTree

    near = KDTree(cloud.xyz).query(cloud.xyz, range(1, min(_NEIGHBOURS, len(cloud)) + 1))[1]
    rows = random.integers(len(cloud), size=count - len(cloud))
    corners = np.column_stack([rows, near[rows[:, None], random.integers(near.shape[1], size=(len(rows), 2))]])
    weights = random.dirichlet(np.ones(3), len(rows))
    return cloud.added(np.einsum("nc,ncx->nx", weights, cloud.xyz[corners]), rows)


def _viewpoint(view: int, above: float, distance: float, up: int, random: Generator) -> np.ndarray:
    """A place in the fifth `view` of the way round the shape, at the angle `above` its middle."""
    heading = 2 * np.pi * view / 5 + random.uniform(-np.pi / 5, np.pi / 5)
    level = np.cos(above) * np.array([np.cos(heading), np.sin(heading)])
    return distance * np.roll([np.sin(above), *level], up)


def _visible(cloud: Cloud, viewpoint: np.ndarray) -> Cloud:
    """Hidden point removal (Katz et al., 2007): what is on the convex hull after flipping about a large sphere."""
    from scipy.spatial import ConvexHull

    if len(cloud) < 4:
        return cloud
    rays = cloud.xyz - viewpoint
    flipped = rays * (2 * _FLIP_RADIUS * np.linalg.norm(viewpoint) / np.linalg.norm(rays, axis=1, keepdims=True) - 1)
    hull = ConvexHull(np.vstack([flipped, np.zeros(3)]), qhull_options="QJ").vertices  # QJ: also for flat clouds
    return cloud.kept(hull[hull < len(cloud)])


class DensityIncrease(ShapeCorruption):
    """1 to 5 patches are sampled twice as densely, and the rest more thinly."""

    name = "modelnet40-c/density_inc"
    approximate = True

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        dense = _denser(cloud, 2 * len(cloud), random)
        rest, chosen = np.arange(len(dense)), np.empty(0, int)
        for _ in range(self.severity):
            patch = dense.kept(rest).nearest(int(random.integers(len(rest))), share_of(cloud, 100))
            rest, chosen = np.delete(rest, patch), np.concatenate([chosen, rest[patch]])
        return dense.kept(np.concatenate([chosen, random.choice(rest, len(cloud) - len(chosen))]))


class Occlusion(ShapeCorruption):
    """Only the side that a camera above sees. The severity chooses one of five views."""

    name = "modelnet40-c/occlusion"
    approximate = True

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        viewpoint = _viewpoint(self.severity, random.uniform(np.pi / 6, np.pi / 3), 3, cloud.up, random)
        seen = _denser(_visible(in_unit_box(cloud), viewpoint), len(cloud), random)
        return in_unit_box(seen.kept(random.permutation(len(seen))))


class Lidar(ShapeCorruption):
    """Only the side that a LiDAR sees, in lines 1° apart. The severity chooses one of five views."""

    name = "modelnet40-c/lidar"
    approximate = True

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        viewpoint = _viewpoint(self.severity, np.pi / 8, 5, cloud.up, random)
        seen = _denser(_visible(in_unit_box(cloud), viewpoint), len(cloud), random)
        rays, vertical = seen.xyz - viewpoint, np.arange(3) == cloud.up
        ranges = np.linalg.norm(rays, axis=1, keepdims=True)
        tilt = np.arccos(rays[:, vertical] / ranges)
        band, within = np.divmod(np.degrees(tilt - tilt.min()), 1)
        snapped = tilt.min() + np.radians(band + 0.5)
        rays = np.where(vertical, ranges * np.cos(snapped), rays * np.sin(snapped) / np.sin(tilt))
        miss = np.abs(within[:, 0] - 0.5)
        on_lines = np.flatnonzero(miss <= max(miss.min(), 0.25))
        return seen.moved(rays + viewpoint).kept(random.choice(on_lines, share_of(cloud, 768)))
