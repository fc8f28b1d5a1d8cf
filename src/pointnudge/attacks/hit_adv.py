"""HiT-ADV: smooth deformations, hidden where the surface is complex."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.adam import AdamAttack, Iterate, Variables
from pointnudge.attacks.loops.steps import clean_gradient, largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.distances import chamfer
from pointnudge.surface import Surface, curvature_spreads

_NEIGHBOURS = 16
_NARROWEST, _WIDEST = 0.1, 1.2
_WIDTH_UNIT = 0.6  # widths are stored in this unit, so that Adam steps them by 0.03 and the offsets by 0.05


def _zero_to_one(values: Tensor) -> Tensor:
    values = values - values.amin(1, keepdim=True)
    return values / (values.amax(1, keepdim=True) + 1e-7)


def _centres(problem: Problem, surface: Surface, count: int) -> Tensor:
    """The indices of `count` points, spread over the cloud, around which the curvature varies most."""
    xyz = problem.clean
    outward = xyz - xyz.median(1, keepdim=True).values
    saliency = outward.norm(dim=2) * (outward * clean_gradient(problem)).sum(2)
    score = _zero_to_one(curvature_spreads(xyz, surface.normals, _NEIGHBOURS)) + 0.001 * _zero_to_one(saliency)
    seeds = ops.gather(xyz, ops.farthest_points(xyz, min(count * 4 // 3, xyz.shape[1])))
    near = ops.nearest(seeds, xyz, _NEIGHBOURS + 1)
    best = near.gather(2, ops.gather(score[:, :, None], near).argmax(2))[:, :, 0]
    return best.gather(1, largest(score.gather(1, best), count))


class _Kernels(Variables):
    """Each centre has an offset and a width. A point moves by the mean of the offsets, weighted by nearness."""

    def __init__(self, problem: Problem, count: int, bound: float) -> None:
        super().__init__(problem)
        surface = Surface(problem.points, problem.channels, _NEIGHBOURS)
        index = _centres(problem, surface, count)
        self._curvatures = _zero_to_one(surface.curvatures.gather(1, index))
        self._distances = (problem.clean[:, :, None] - ops.gather(problem.clean, index)[:, None]).norm(dim=3)
        self._limits = Budget(box=min(bound, problem.budget.box or bound), radius=problem.budget.radius)

    def start(self) -> Tensor:
        offsets, widths = self.problem.draws.uniform(self._curvatures.shape[1], 4).split(3, 2)
        widths = (_NARROWEST + (_WIDEST - _NARROWEST) * widths) / _WIDTH_UNIT
        return self.clipped(torch.cat([offsets * (self._limits.box or 0), widths], 2))

    def clipped(self, values: Tensor) -> Tensor:
        offsets, widths = values.split(3, 2)
        offsets = self._limits.project(offsets, torch.zeros_like(offsets))
        return torch.cat([offsets, widths.clamp(_NARROWEST / _WIDTH_UNIT, _WIDEST / _WIDTH_UNIT)], 2)

    def cloud(self, values: Tensor) -> Tensor:
        widths = values[:, None, :, 3] * _WIDTH_UNIT
        nearness = (self._distances * (-0.5 / widths.square())).softmax(2)
        return self.within_budget(self.problem.clean + nearness @ values[:, :, :3])

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        offsets, widths = values[:, :, :3], values[:, :, 3] * _WIDTH_UNIT
        return (offsets.flatten(1).norm(dim=1) + (1 - widths).norm(dim=1)) / widths.shape[1]

    def exposure(self, values: Tensor) -> Tensor:
        """Low when the narrow kernels are at the curved places."""
        return torch.cosine_similarity(self._curvatures, values[:, :, 3] * _WIDTH_UNIT - _NARROWEST)


class HiTAdv(AdamAttack):
    """Deform the cloud smoothly around places of complex curvature, leaving no outliers (Lou et al., 2024).

    The default budget is the bound on the offsets, 0.55 per coordinate; a smaller radius or box bounds them too.
    The released code scales scores and takes norms over the whole batch. Here each cloud stands for itself.
    """

    name = "hit-adv"
    default_budget = Budget(box=0.55)

    steps: int = Field(100, gt=0)
    rounds: int = Field(10, gt=0, description="steps of the search for the weight")
    rate: float = Field(0.05, gt=0, description="Adam's learning rate for the offsets; the widths get 0.6 of it")
    weight: float = Field(10.0, ge=0, description="of the penalty, in the first round")
    max_weight: float = Field(80.0, ge=0)
    centres: int = Field(192, gt=0)
    offset: float = Field(0.55, gt=0, description="the largest offset of a centre, per coordinate")

    def variables(self, problem: Problem) -> Variables:
        return _Kernels(problem, self.centres, self.offset)

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        assert isinstance(step.variables, _Kernels)
        distance = chamfer(step.xyz, problem.clean) + chamfer(problem.clean, step.xyz)
        penalty = step.size + step.variables.exposure(step.values) + 1e-4 * distance
        return problem.goal.margin(step.scores, self.kappa) + step.weight * penalty

    def weight_range(self) -> tuple[float, float]:
        return self.weight, max(self.max_weight, self.weight)
