"""GeoA3, the geometry-aware attack."""

import math

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.adam import AdamAttack, Iterate, Variables
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.distances import chamfer, nearest_squared
from pointnudge.surface import Surface


class _NearSurface(Variables):
    jitter = 1e-3

    def __init__(self, problem: Problem, attack: GeoA3) -> None:
        super().__init__(problem)
        self._attack, self._surface = attack, Surface(problem.points, problem.channels, attack.neighbours)

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        outward = nearest_squared(xyz, self.problem.clean)
        both_ways = outward.mean(1) + chamfer(self.problem.clean, xyz)
        hausdorff, curvature = outward.amax(1), self._surface.curvature_error(xyz)
        return both_ways + self._attack.hausdorff_weight * hausdorff + self._attack.curvature_weight * curvature


class GeoA3(AdamAttack):
    """Shift all points while keeping the surface's place and curvature (Wen et al., 2020).

    It lowers the cross-entropy plus a searched weight times the Chamfer, Hausdorff and curvature distances, and
    has no budget by default. The released code judges a whole batch's round by its last cloud, and ranks an iterate
    by the distance of the one before. Here each cloud and each iterate stands for itself.
    """

    name = "geoa3"
    default_budget = Budget()

    steps: int = Field(500, gt=0)
    rounds: int = Field(10, gt=0, description="steps of the search for the weight")
    weight: float = Field(10.0, ge=0, description="of the distances, in the first round")
    hausdorff_weight: float = Field(0.1, ge=0)
    curvature_weight: float = Field(1.0, ge=0)
    neighbours: int = Field(16, gt=0, description="of each point, for its curvature")

    def variables(self, problem: Problem) -> Variables:
        return _NearSurface(problem, self)

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        return problem.cross_entropy(step.scores) + step.weight * step.size

    def weight_range(self) -> tuple[float, float]:
        return self.weight, math.inf

    def round_succeeded(self, problem: Problem, last: Tensor, improved: Tensor) -> Tensor:
        return problem.fooled(problem.scores(last)) == 1
