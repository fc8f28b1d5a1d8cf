"""IF-Defense by remeshing."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pointnudge.data.mesh import surface_points
from pointnudge.defenses.implicit import Implicit
from pointnudge.networks.architectures.occupancy import EXTENT, OccupancyNetwork
from pointnudge.randomness import Draws


class ONetRemesh(Implicit):
    """Mesh the surface that an occupancy network sees, and sample new points from it (Wu et al., 2020)."""

    name = "onet-remesh"

    weights: str = "onet"
    refinements: int = Field(2, ge=0, le=4, description="doublings of a grid of 32 cells, near the surface")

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
        from skimage.measure import marching_cubes
        from trimesh import Trimesh

        xyz = start.clone()  # a shape in which the network sees nothing keeps its points
        for row, seed in enumerate(draws.integers(2**31).tolist()):
            field = self._field(network, code[row : row + 1]).cpu().numpy()
            if field.max() > 0:
                vertices, faces, *_ = marching_cubes(np.pad(field, 1, constant_values=-1e6), 0.0)
                mesh = Trimesh(((vertices - 1) / (len(field) - 1) * 2 - 1) * EXTENT, faces, process=False)
                xyz[row] = torch.tensor(surface_points(mesh, self.points, seed))
        return xyz


def _beside(marked: Tensor) -> Tensor:
    """The grid nodes that are marked or touch one that is."""
    for axis in range(3):
        marked = marked | marked.roll(1, axis) | marked.roll(-1, axis)
    return marked
