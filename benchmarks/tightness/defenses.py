"""Defences of other kinds than the shipped ones, written as a user would write them."""

import numpy as np
import torch
from scipy.spatial import KDTree

import pointnudge as pn
from pointnudge import ops
from pointnudge.clouds import kept


class Snap(pn.Defense):
    """Rounds every coordinate to a grid. Its gradient is zero."""

    cell: float = 0.04

    def apply(self, points, draws):
        return pn.Clouds((points / self.cell).round() * self.cell)


class RadiusFilter(pn.Defense):
    """Keeps the points that have enough others nearby. It runs in SciPy, so it has no gradient."""

    radius: float = 0.12
    others: int = 4

    def apply(self, points, draws):
        far = [KDTree(cloud).query(cloud, self.others + 1)[0][:, -1] for cloud in points.cpu().numpy()]
        return kept(points, torch.tensor(np.stack(far) < self.radius, device=points.device))


class Smooth(pn.Defense):
    """Moves each point to the mean of its nearest."""

    neighbours: int = 4

    def apply(self, points, draws):
        return pn.Clouds(ops.gather(points, ops.nearest(points, points, self.neighbours)).mean(2))


class Voxels(pn.Defense):
    """Replaces each point by the centroid of its voxel, in NumPy."""

    cell: float = 0.06

    def apply(self, points, draws):
        clouds = points.cpu().numpy().copy()
        for cloud in clouds:
            _, voxel = np.unique(np.floor(cloud / self.cell) @ [1, 1e3, 1e6], return_inverse=True)
            sums = np.stack([np.bincount(voxel, column) for column in cloud.T], 1)
            cloud[:] = (sums / np.bincount(voxel)[:, None])[voxel]
        return pn.Clouds(torch.from_numpy(clouds).to(points.device))
