"""The kNN attack and its scale-and-shear variant."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.adam import AdamAttack, Iterate, MinSpan, Variables
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.channels import NORMALS, columns_of
from pointnudge.deformation import Deformation
from pointnudge.distances import chamfer, outlier_distance
from pointnudge.errors import PointnudgeError
from pointnudge.settings import part


class _OutsideSurface(Variables):
    """A shift into the object is sent to the tangent plane."""

    def __init__(self, problem: Problem, normals: Tensor) -> None:
        super().__init__(problem)
        self._normals = normals

    def clipped(self, values: Tensor) -> Tensor:
        inward = ((values - self.problem.clean) * self._normals).sum(2, keepdim=True).clamp(max=0)
        return super().clipped(values - inward * self._normals)


class KNN(AdamAttack):
    """Shift all points while keeping them near the surface and near each other (Tsai et al., 2020).

    The default budget is a radius of 0.18. The two weights are IF-Defense's; the authors have them swapped.
    """

    name = "knn"

    steps: int = Field(2500, gt=0)
    rate: float = Field(0.001, gt=0)
    kappa: float = Field(15.0, ge=0)
    min_span: MinSpan = 30.0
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
        columns = columns_of(problem.channels, NORMALS)
        return Variables(problem) if columns is None else _OutsideSurface(problem, problem.points[:, :, columns])

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        margin, xyz = problem.goal.margin(step.scores, self.kappa), step.xyz
        outliers = outlier_distance(xyz, self.neighbours, self.alpha)
        return margin + xyz.shape[1] * (self.chamfer_weight * chamfer(xyz, problem.clean) + self.knn_weight * outliers)


class SSKNN(KNN):
    """The kNN attack through random scaling and shearing, within radius 0.18 (Zhang et al., 2022)."""

    name = "ss-knn"

    view: Deformation = part(Deformation(p_a=0.7))
