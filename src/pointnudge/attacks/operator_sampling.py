"""OPS: transfer by sampling operators and perturbations."""

from functools import cache

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.forward import Forward, LowPrecision
from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.loops.steps import StepAttack
from pointnudge.attacks.problem import Problem
from pointnudge.randomness import Draws

_FIRST_POINT_FACTORS = (0, 0.3, 0.6, 0.9, 1.2, 1.5)
_SCALES = (0.8, 0.85, 0.9, 0.95, 1.05, 1.1, 1.15)
_DEGREES = ((0.5, -1, 0), (0, 0, 0.5), (-1, 0.5, 0), (1.5, 0, -1), (1.5, 0, -0.5), (1, 1.5, -0.5), (-1, 1.5, 1))
_HUNDREDTHS = ((2, 5, -4), (4, 0, 0), (0, 1, -5), (-4, 3, 0), (-4, 3, -3), (3, 5, 1), (-3, 0, 5))
_NOISE_SIZES = (0.5, 0.75, 1.0, 1.25)  # as shares of the radius


@cache
def _operators() -> tuple[Tensor, Tensor, Tensor]:
    """The 28 base operators, the identity first: a factor for the first point, a matrix, and a shift for each."""
    from scipy.spatial.transform import Rotation

    factors, matrices, shifts = torch.ones(28), torch.eye(3).repeat(28, 1, 1), torch.zeros(28, 1, 3)
    factors[1:7] = torch.tensor(_FIRST_POINT_FACTORS)
    matrices[7:14] *= torch.tensor(_SCALES)[:, None, None]
    matrices[14:21] = torch.from_numpy(Rotation.from_euler("XYZ", _DEGREES, degrees=True).as_matrix()).mT
    shifts[21:, 0] = torch.tensor(_HUNDREDTHS) / 100
    return factors, matrices, shifts


def _operated(xyz: Tensor, draws: Draws) -> Tensor:
    """Each cloud after two, three or four random base operators."""
    chosen = draws.integers(28, 4).cpu() * (torch.arange(4) < 2 + draws.integers(3, 1).cpu())
    for column in chosen.T:
        factors, matrices, shifts = (table[column].to(xyz.device) for table in _operators())
        xyz = torch.cat([xyz[:, :1] * factors[:, None, None], xyz[:, 1:]], 1) @ matrices + shifts
    return xyz


class OPS(StepAttack):
    """Take signed momentum steps on the gradient summed over noisy, slightly transformed copies (Guo et al., 2025).

    The default budget is a radius of 0.18. Steps and noises are sized by the budget that is given, whereas the
    released code sizes its noises when the attack is built. Each cloud has its own noises and operators.
    """

    name = "ops"

    steps: int = Field(10, gt=0)
    noises: int = Field(5, gt=0, description="per step, from a fixed pool of four times as many")
    operators: int = Field(5, gt=0, description="per noise")
    bfloat16: LowPrecision = True

    def passes(self) -> int:
        return self.steps * (1 + self.noises * self.operators)

    def run(self, problem: Problem) -> Tensor:
        radius, forward = reach(problem), Forward(self.bfloat16)
        sizes = problem.clean.new_tensor(_NOISE_SIZES).repeat(self.noises)[:, None, None]
        pool = radius[:, None] * sizes * (2 * problem.draws.uniform(len(sizes), *problem.clean.shape[1:]) - 1)
        velocity = torch.zeros_like(problem.clean)

        def move(some: Problem, xyz: Tensor, gradient: Tensor, rows: Tensor, done: float) -> Tensor:
            for noise in some.draws.distinct(len(sizes), self.noises).T:
                noisy = (xyz + pool[rows, noise]).requires_grad_()
                for _ in range(self.operators):
                    scores = forward(some, _operated(noisy, some.draws)).scores
                    gradient = gradient + some.gradient(self.objective(some, scores), noisy)
            velocity[rows] += gradient / gradient.abs().sum((1, 2), keepdim=True).clamp(min=1e-37)
            return some.project(xyz - radius[rows] / self.steps * velocity[rows].sign())

        return self.descend(problem, problem.clean, self.steps, move, repeats=False)
