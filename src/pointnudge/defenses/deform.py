"""Random scaling or shearing of the input."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.clouds import Clouds
from pointnudge.deformation import Deformation
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense


class Deform(Deformation, Defense):
    """Scale or shear each cloud at random, as the ss- attacks do: shows how much of that a model tolerates."""

    name = "deform"

    p_a: float = Field(1.0, ge=0, le=1)

    @property
    def is_random(self) -> bool:
        return True

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        return Clouds(torch.cat([points[:, :, :3] @ self.matrices(draws)[0], points[:, :, 3:]], 2))
