"""Adversarial objects."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.clusters import AddedGroups, vulnerable_groups
from pointnudge.attacks.loops.adam import Variables
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.data import generate_solid
from pointnudge.distances import chamfer


class _PlacedObjects(Variables):
    """Per object, the rows are its points' deformations, then its position, then its angle about y."""

    def __init__(self, problem: Problem, template: Tensor) -> None:
        super().__init__(problem)
        self._template = template
        self._centres = vulnerable_groups(problem, *template.shape[:2])[1]

    def start(self) -> Tensor:
        count, size, _ = self._template.shape
        values = 1e-7 * self.problem.draws.normal(count, size + 2, 3)
        values[:, :, -2] += self._centres
        values[:, :, -1, 0] = torch.pi * self.problem.draws.uniform(count)
        return values

    def cloud(self, values: Tensor) -> Tensor:
        x, y, z = (self._template + values[:, :, :-2]).unbind(3)
        cosine, sine = values[:, :, -1:, 0].cos(), values[:, :, -1:, 0].sin()
        placed = torch.stack([cosine * x - sine * z, y, sine * x + cosine * z], 3) + values[:, :, -2:-1]
        return self.within_budget(torch.cat([self.problem.clean, placed.flatten(1, 2)], 1))

    def clipped(self, values: Tensor) -> Tensor:
        return values

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        clean = self.problem.clean
        return values[:, :, :-2].flatten(1).norm(dim=1) + 0.2 * chamfer(xyz[:, clean.shape[1] :], clean)


class Objects(AddedGroups):
    """Add small copies of an object near the surface, barely deformed (Xiang et al., 2019).

    The default budget is 192 points, in three objects.
    """

    name = "objects"
    default_budget = Budget(points=192)

    max_weight: float = Field(40.0, ge=0)
    template: str = Field("airplane", description="a generated shape's class")
    scale: float = Field(0.3, gt=0, description="the objects' radius, or the budget's if that is less")

    def variables(self, problem: Problem) -> Variables:
        count, size = self.shape(problem)
        random = np.random.default_rng(0)
        points = torch.from_numpy(generate_solid(self.template, random).sample(count * size, random))
        scale = min(self.scale, problem.budget.radius or self.scale)
        return _PlacedObjects(problem, scale * points.to(problem.clean).view(count, size, 3))
