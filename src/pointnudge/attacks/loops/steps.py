"""Gradient steps of a chosen length, and the rules for their direction."""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.forward import Forward, LowPrecision, steps_between_checks
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation
from pointnudge.settings import part

# From the clouds still going, their xyz, gradient and row numbers, and the share of steps done, to new xyz.
Move = Callable[[Problem, Tensor, Tensor, Tensor, float], Tensor]


class StepAttack(Attack):
    """An attack whose `run` gives `descend` a rule that turns each gradient of `objective` into a step."""

    view: Deformation = part(Deformation())
    bfloat16: LowPrecision = False
    loss: Literal["cross-entropy", "margin"] = "cross-entropy"

    def objective(self, problem: Problem, scores: Tensor) -> Tensor:
        return problem.goal.margin(scores) if self.loss == "margin" else problem.cross_entropy(scores)

    def descend(
        self,
        problem: Problem,
        xyz: Tensor,
        steps: int,
        move: Move,
        *,
        stop: bool = False,
        repeats: bool = True,
        only: Tensor | None = None,
    ) -> Tensor:
        """The iterate after `steps` moves or, with `stop`, the first that fools the victim.

        With `repeats`, the move depends on the iterate alone. A cloud that returns to an earlier iterate would
        then go round in a cycle, so the whole cycles are skipped, which does not change the outcome.
        `only` (B, P) lists the points that the move changes and reads the gradient of, if not all.
        """
        xyz, every = xyz.clone(), 1 if stop else steps_between_checks(problem)
        remaining = torch.full((len(xyz),), steps, device=xyz.device)  # of the clouds in `rows`
        rows, some = torch.arange(len(xyz), device=xyz.device), problem
        forward, mark, marked_at = Forward(self.bfloat16, self.view), xyz.clone(), 0
        for step in range(1, steps + 1):
            current = xyz[rows].requires_grad_()
            passed = forward(some, current, None if only is None else only[rows])
            gradient = some.gradient(self.objective(some, passed.scores), current)
            current = current.detach()
            moved = move(some, current, gradient, rows, (step - 1) / steps)
            if stop:
                remaining *= ~passed.confirmed(some, current)
            if stop or every > 1:
                moved = torch.where(remaining[:, None, None] > 0, moved, current)
            xyz[rows], remaining = moved, (remaining - 1).clamp(min=0)
            if repeats and passed.deformed is None and not problem.victim.random:
                cycled = (moved == mark[rows]).flatten(1).all(1)
                remaining = torch.where(cycled, remaining % (step - marked_at), remaining)
                if step & (step - 1) == 0 or step % 32 == 0:
                    mark, marked_at = xyz.clone(), step
            if step % every == 0 and not (going := remaining > 0).all():
                if not going.any():
                    break
                rows, some, remaining = rows[going], some[going], remaining[going]
        return xyz


class FixedSteps(StepAttack):
    """Settings for attacks that step every free point by the same length."""

    steps: int = Field(100, gt=0)
    epsilon: float = Field(0.01, gt=0, description="the length of a step")
    step: Literal["sign", "point", "l2"] = Field(
        "sign", description="what has that length: each coordinate, each point, or the root mean square point"
    )
    momentum: float = Field(0.0, ge=0, lt=1)
    company: int = Field(0, ge=0, description="neighbours that move with each point, so that no filter finds it alone")
    decay: bool = Field(False, description="shorten the steps linearly to nothing")
    stop: bool = Field(False, description="stop each cloud at its first success")

    def follow(self, problem: Problem, xyz: Tensor, fixed: int = 0) -> Tensor:
        """Step all but the first `fixed` points of `xyz` down the gradient."""
        velocity = torch.zeros_like(xyz)

        def move(some: Problem, xyz: Tensor, gradient: Tensor, rows: Tensor, done: float) -> Tensor:
            gradient = shared(gradient, xyz, self.company) if self.company else gradient
            gradient[:, :fixed] = 0
            if self.momentum:
                gradient = velocity[rows] = self.momentum * velocity[rows] + direction(gradient, "l2")
            length = self.epsilon * (1 - done if self.decay else 1)
            return some.project(xyz - length * direction(gradient, self.step))

        return self.descend(problem, xyz, self.steps, move, stop=self.stop, repeats=not (self.momentum or self.decay))


def direction(gradient: Tensor, kind: str) -> Tensor:
    """`gradient` (B, N, 3) with unit length in the sense of `FixedSteps.step`, whatever its scale."""
    if kind == "sign":
        return gradient.sign()
    gradient = gradient / gradient.abs().amax((1, 2), keepdim=True).clamp(min=1e-37)
    squares = gradient.square().sum(2, keepdim=True)
    return gradient / (squares if kind == "point" else squares.mean(1, keepdim=True)).sqrt().clamp(min=1e-18)


def shared(gradient: Tensor, xyz: Tensor, neighbours: int) -> Tensor:
    """`gradient` (B, N, 3), with half of each point's added to its nearest `neighbours`."""
    index = ops.nearest(xyz, xyz, neighbours + 1)[:, :, 1:]
    given = gradient.repeat_interleave(index.shape[2], 1) / 2
    return gradient.scatter_add(1, index.flatten(1)[:, :, None].expand_as(given), given)


def clean_gradient(problem: Problem) -> Tensor:
    """The gradient of the cross-entropy on the clean clouds, at a scale that does not underflow."""
    xyz = problem.clean.clone().requires_grad_()
    return direction(problem.gradient(problem.cross_entropy(problem.scores(xyz)), xyz), "l2")


def largest(values: Tensor, count: int) -> Tensor:
    """The positions of the `count` largest of `values` (B, N), with ties to the lower position."""
    return values.argsort(dim=1, descending=True, stable=True)[:, :count]
