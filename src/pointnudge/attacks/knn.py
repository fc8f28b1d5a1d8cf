"""The kNN attack and its scale-and-shear variant."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.optimised import Optimised, Variables
from pointnudge.core import Budget, Problem
from pointnudge.core.distances import chamfer, neighbour_squared
from pointnudge.data.prepare import has_normals
from pointnudge.errors import PointnudgeError


class _OutsideSurface(Variables):
    """Where a cloud has normals, a shift into the object is sent to the tangent plane."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        known = problem.points.new_tensor([has_normals(cloud) for cloud in problem.points.cpu().numpy()])
        self._normals = problem.points[:, :, 3:6] * known[:, None, None]

    def clipped(self, values: Tensor) -> Tensor:
        inward = ((values - self.problem.clean) * self._normals).sum(2, keepdim=True).clamp(max=0)
        return super().clipped(values - inward * self._normals)


class KNN(Optimised):
    """Shift all points while keeping them near the surface and near each other (Tsai et al., 2020)."""

    name = "knn"

    steps: int = Field(2500, gt=0)
    rate: float = Field(0.001, gt=0)
    kappa: float = Field(15.0, ge=0)
    keep: Literal["best", "last"] = "last"
    chamfer_weight: float = Field(5.0, ge=0)
    knn_weight: float = Field(3.0, ge=0)
    neighbours: int = Field(5, gt=0)
    alpha: float = Field(1.05, description="standard deviations above the mean at which a point is an outlier")

    def check(self, budget: Budget, count: int) -> None:
        super().check(budget, count)
        if count <= self.neighbours:
            raise PointnudgeError(f"{self.title()} needs more points than its neighbours={self.neighbours}")

    def variables(self, problem: Problem) -> Variables:
        return _OutsideSurface(problem) if problem.points.shape[2] >= 6 else Variables(problem)

    def penalty(self, problem: Problem, xyz: Tensor) -> Tensor:
        spacing = neighbour_squared(xyz, self.neighbours).mean(2)
        deviation, mean = torch.std_mean(spacing.detach(), 1, keepdim=True)
        outliers = (spacing * (spacing > mean + self.alpha * deviation)).mean(1)
        return xyz.shape[1] * (self.chamfer_weight * chamfer(xyz, problem.clean) + self.knn_weight * outliers)


class SSKNN(KNN):
    """The kNN attack through random scaling and shearing."""

    name = "ss-knn"

    p_a: float = Field(0.7, ge=0, le=1)
