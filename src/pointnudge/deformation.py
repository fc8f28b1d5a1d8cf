"""Random scaling and shearing (Zhang et al., "Improving transferability of 3D adversarial attacks…")."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from pointnudge.errors import PointnudgeError
from pointnudge.randomness import Draws
from pointnudge.settings import Settings


class Deformation(Settings):
    """Settings for drawing one linear map per cloud: a scaling, a shear or nothing."""

    p_a: float = Field(0.0, ge=0, le=1, description="probability of scaling or shearing the view at a step")
    p_s: float = Field(0.7, ge=0, le=1, description="probability that such a view is sheared, not scaled")
    scale_low: float = Field(0.5, gt=0)
    scale_high: float = Field(1.5, gt=0)
    shear_low: float = Field(0.0, ge=0)
    shear_high: float = Field(0.15, ge=0)
    up: Literal["x", "y", "z"] = Field("y", description="the coordinate that a shear leaves alone")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name in ("scale", "shear"):
            if getattr(self, f"{name}_low") > getattr(self, f"{name}_high"):
                raise PointnudgeError(f"setting {name}_low is above {name}_high")
        return self

    def matrices(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """Matrices (B, 3, 3) to multiply rows of xyz by, and which of them deform (B,)."""
        numbers = draws.uniform(5, 3, 3)
        identity = torch.eye(3, device=numbers.device)
        scale = identity * (self.scale_low + (self.scale_high - self.scale_low) * numbers[:, 0])
        free = (1 - identity) * (1 - identity["xyz".index(self.up)])  # off the diagonal and the up column
        size = self.shear_low + (self.shear_high - self.shear_low) * numbers[:, 1]
        shear = identity + free * torch.where(numbers[:, 2] < 0.5, -size, size)
        deforms, shears = numbers[:, 3, :1, :1] < self.p_a, numbers[:, 4, :1, :1] < self.p_s
        return torch.where(deforms, torch.where(shears, shear, scale), identity), deforms.flatten()
