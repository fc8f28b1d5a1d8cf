"""IF-Defense by remeshing."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pointnudge.data.mesh import surface_points
from pointnudge.defenses.implicit import Implicit, minimised
from pointnudge.distances import nearest_squared
from pointnudge.networks.architectures.occupancy import EXTENT, SIDE, OccupancyNetwork
from pointnudge.randomness import Draws

_SPARE = 3  # samples drawn for each that is kept


class ONetRemesh(Implicit):
    """Mesh the surface that an occupancy network sees, and sample new points from it (Wu et al., 2020)."""

    name = "onet-remesh"

    weights: str = "onet"
    refinements: int = Field(2, ge=0, le=4, description="doublings of a grid of 32 cells, near the surface")
    anchor: float = Field(30.0, ge=0)
    trim: float = Field(0.04, gt=0, description="how far from the cloud to sample, as a share of its longest side")

    def _field(self, network: OccupancyNetwork, code: Tensor) -> Tensor:
        """One shape's logits above the surface's, on the finest grid."""
        field = code.new_zeros(33, 33, 33)
        unsure = torch.ones_like(field, dtype=torch.bool)
        for level in range(self.refinements + 1):
            if level:
                field = functional.interpolate(
                    field[None, None], size=2 * len(field) - 1, mode="trilinear", align_corners=True
                )[0, 0]
                unsure = _beside(field > -1) & _beside(field < 1)
            positions = (unsure.nonzero() / (len(field) - 1) * 2 - 1) * EXTENT
            if len(positions):
                logits = [network.decode(code, some[None])[0] for some in positions.split(4096)]
                field[unsure] = torch.cat(logits) - self.surface_logit
        return field

    def on_surface(self, network: OccupancyNetwork, code: Tensor, start: Tensor, draws: Draws) -> Tensor:
        seeds = draws.integers(2**31).tolist()
        return torch.cat(
            [self._remeshed(network, *each) for each in zip(code.split(1), start.split(1), seeds, strict=True)]
        )

    def _remeshed(self, network: OccupancyNetwork, code: Tensor, cloud: Tensor, seed: int) -> Tensor:
        from skimage.measure import marching_cubes
        from trimesh import Trimesh

        field = self._field(network, code).cpu().numpy()
        if field.max() <= 0:  # a shape in which the network sees nothing keeps its points
            return cloud
        vertices, faces, *_ = marching_cubes(np.pad(field, 1, constant_values=-1e6), 0.0)
        mesh = Trimesh(((vertices - 1) / (len(field) - 1) * 2 - 1) * EXTENT, faces, process=False)
        samples = torch.tensor(surface_points(mesh, self.points * (_SPARE if network.shell else 1), seed)).to(cloud)[
            None
        ]
        if not network.shell:
            return samples
        # The mesh is the shell's skin, and the surface lies midway within it.
        xyz = minimised(lambda moved: self.off_surface(network, code, moved, samples), samples, steps=15, rate=0.006)
        # The first samples that lie near the cloud, or else the nearest: the network has made up the other parts.
        distances = nearest_squared(xyz, cloud)[0].sqrt().clamp(min=SIDE * self.trim)
        return xyz[:, distances.argsort(stable=True)[: self.points]]


def _beside(marked: Tensor) -> Tensor:
    """The grid nodes that are marked or touch one that is."""
    for axis in range(3):
        marked = marked | marked.roll(1, axis) | marked.roll(-1, axis)
    return marked
