"""PF-Attack: transfer through random perturbation factorisation."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.adam import AdamAttack, Iterate, Variables
from pointnudge.attacks.problem import Problem
from pointnudge.distances import chamfer
from pointnudge.surface import across, normals_of


class _AlongNormals(Variables):
    jitter = 1e-3

    def __init__(self, problem: Problem, halves_weight: float) -> None:
        super().__init__(problem)
        self._normals, self._halves_weight = normals_of(problem.points, problem.channels), halves_weight

    def clipped(self, values: Tensor) -> Tensor:
        return super().clipped(self.problem.clean + across(values - self.problem.clean, self._normals))

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        """The Chamfer distance, plus how far the cloud and two random halves of its shifts are from the boundary."""
        problem, clean, goal = self.problem, self.problem.clean, self.problem.goal
        own = (goal.labels if goal.targets is None else goal.targets)[:, None]
        rival = scores.scatter(1, own, -torch.inf).argmax(1, keepdim=True)
        half = problem.draws.uniform(*clean.shape[1:]) < 0.5
        three = scores, problem.scores(torch.where(half, xyz, clean)), problem.scores(torch.where(half, clean, xyz))
        leads = torch.cat([each.gather(1, own) - each.gather(1, rival) for each in three], 1)
        return chamfer(xyz, clean) + chamfer(clean, xyz) + self._halves_weight * leads.square().sum(1)


class PFAttack(AdamAttack):
    """Shift points along their normals so that random halves of the shifts fool the model too (He et al., 2023).

    The default budget is a radius of 0.18. It follows the port in 3DTAB (Guo et al., 2025), except that a point
    keeps its own normal: the port takes that of the clean point nearest to the shift, read as a position.
    """

    name = "pf-attack"
    segments = False

    weight: float = Field(10.0, ge=0, description="of the Chamfer distance and the halves' term together")
    halves_weight: float = Field(0.5, ge=0, description="of the halves' term, beside the Chamfer distance")

    def variables(self, problem: Problem) -> Variables:
        return _AlongNormals(problem, self.halves_weight)

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        return problem.cross_entropy(step.scores) + self.weight * step.size

    def passes(self) -> int:
        return 3 * super().passes()
