"""The gradient nudge attack: Algorithm 1 of Zhao et al., "Nudge Attacks on Point-Cloud DNNs"."""

from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.forward import LowPrecision
from pointnudge.attacks.loops.steps import StepAttack, largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.hashing import fingerprint
from pointnudge.memo import once

# (epsilon, steps): Table 6 by goal and point budget, and the adversaries of section 4.2.
_SEARCHED = {
    False: {1: (0.5, 500), 10: (0.1, 1000), 150: (0.05, 1000)},
    True: {1: (0.02, 500), 10: (0.5, 100), 150: (0.5, 100)},
}
_PRESETS = {"weak": (0.05, 10), "moderate": (0.2, 50), "strong": (0.5, 200)}


class Nudge(StepAttack):
    """Find the points that raw gradient ascent moves most, then move only those by signed steps."""

    name = "nudge"
    default_budget = Budget(points=10)

    steps: int | None = Field(None, gt=0, description="of each phase; by default the paper's for the budget")
    epsilon: float | None = Field(None, gt=0, description="the step per coordinate; by default the paper's")
    preset: Literal["weak", "moderate", "strong"] | None = None
    stop: bool = Field(False, description="stop each cloud at its first success, not at the last step")
    bfloat16: LowPrecision = True

    def resolved(self, budget: Budget, targeted: bool) -> Self:
        table = _SEARCHED[targeted]
        nearest = min(table, key=lambda points: abs(points - (150 if budget.points is None else budget.points)))
        epsilon, steps = _PRESETS[self.preset] if self.preset else table[nearest]
        return self.changed(epsilon=self.epsilon or epsilon, steps=self.steps or steps)

    def passes(self) -> int:
        return 2 * super().passes()

    def _drift(self, problem: Problem, steps: int) -> Tensor:
        """How far raw ascent takes each point (B, N). All step lengths and budgets of an experiment share it."""
        usage, goal = problem.usage, problem.goal

        def ascend() -> tuple[Tensor, Tensor, Tensor]:
            xyz = self.descend(problem, problem.clean, steps, lambda some, xyz, gradient, rows, done: xyz - gradient)
            return (xyz - problem.clean).norm(dim=2).nan_to_num(0), usage.queries.clone(), usage.gradients.clone()

        def key() -> str:
            settings = [problem.victim.fingerprint(), steps, self.loss, self.bfloat16]
            return fingerprint(settings, problem.points, goal.labels, goal.targets, usage.queries, usage.gradients)

        drift, usage.queries[:], usage.gradients[:] = (
            ascend() if self.view.p_a or problem.victim.random else once("attacks", key, ascend)
        )
        return drift

    def run(self, problem: Problem) -> Tensor:
        steps, epsilon, clean = self.steps, self.epsilon, problem.clean
        assert steps is not None and epsilon is not None
        mask, chosen = torch.ones_like(clean[:, :, :1]), None
        if problem.movable < clean.shape[1]:
            chosen = largest(self._drift(problem, steps), problem.movable)
            mask = torch.zeros_like(mask).scatter_(1, chosen[:, :, None], 1)

        def move(some: Problem, xyz: Tensor, gradient: Tensor, rows: Tensor, done: float) -> Tensor:
            return some.project(xyz - epsilon * gradient.sign() * mask[rows])

        return self.descend(problem.cached(), clean, steps, move, stop=self.stop, only=chosen)
