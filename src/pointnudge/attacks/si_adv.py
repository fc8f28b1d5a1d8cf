"""SI-Adv, the shape-invariant attack: with gradients, and from scores alone."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.greedy import try_each
from pointnudge.attacks.loops.steps import StepAttack, direction, largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.clouds import radii
from pointnudge.errors import PointnudgeError
from pointnudge.goal import Goal
from pointnudge.networks.base import Network
from pointnudge.networks.checkpoints.reading import auxiliary
from pointnudge.surface import across, estimated_normals, normals_of


class SIAdv(StepAttack):
    """Slide points along the surface, down the margin's gradient, until the model is fooled (Huang et al., 2022).

    The default budget is 0.16 per coordinate. The paper's change of frame is written as the projection that it
    amounts to. The step is that of the authors' README; their parser's default is ten times as long.
    """

    name = "si-adv"
    default_budget = Budget(box=0.16)

    loss: Literal["cross-entropy", "margin"] = "margin"
    steps: int = Field(50, gt=0)
    epsilon: float = Field(0.007, gt=0, description="a step's root mean square, over all coordinates")

    def run(self, problem: Problem) -> Tensor:
        def move(some: Problem, xyz: Tensor, gradient: Tensor, rows: Tensor, done: float) -> Tensor:
            normals = estimated_normals(xyz) if done else normals_of(some.points, some.channels)
            tangent = gradient - across(gradient, normals)
            return some.project(xyz - self.epsilon * 3**0.5 * direction(tangent, "l2"))

        return self.descend(problem, problem.clean, self.steps, move, stop=True, repeats=False)


class SIAdvQuery(Attack):
    """Slide one point at a time, as a surrogate's gradient suggests, and keep what helps (Huang et al., 2022).

    Each point moves once, so the default budget is a radius of one step. The released code always keeps its first
    trial; here that must help too. A point that the surrogate ignores slides in a random direction, and a surrogate
    with other classes than the victim's is led away from its own prediction.
    """

    name = "si-adv-query"
    default_budget = Budget(radius=0.32)
    access = "query"

    steps: int = Field(1024, gt=0, description="points to try, at one or two queries each")
    epsilon: float = Field(0.32, gt=0, description="the length of a step")
    weights: str = Field("dgcnn", description="the surrogate: a shipped classifier's name or a checkpoint")

    def _surrogate_gradient(self, problem: Problem) -> Tensor:
        surrogate, clean = auxiliary(self.weights, Network, problem.clean.device), problem.clean
        if surrogate.channels > problem.points.shape[2]:
            raise PointnudgeError(f"the surrogate {self.weights} needs more channels than the data has")
        xyz = ((clean - clean.mean(1, keepdim=True)) / radii(clean).clamp(min=1e-12)[:, None, None]).requires_grad_()
        scores = surrogate(torch.cat([xyz, problem.points[:, :, 3 : surrogate.channels]], 2))
        alike = surrogate.class_names == problem.victim.classes and scores.ndim == problem.goal.labels.ndim + 1
        goal = problem.goal if alike and surrogate.class_names else Goal(scores.argmax(-1))
        return torch.autograd.grad(goal.margin(scores).sum(), xyz)[0]

    def run(self, problem: Problem) -> Tensor:
        normals, gradient = normals_of(problem.points, problem.channels), self._surrogate_gradient(problem)
        index = largest((gradient - across(gradient, normals)).norm(dim=2), self.steps)
        gradient = torch.where(gradient.any(2, keepdim=True), gradient, problem.draws.normal(*gradient.shape[1:]))
        downhill = functional.normalize(across(gradient, normals) - gradient, dim=2, eps=1e-30)
        return try_each(problem, index, self.epsilon * ops.gather(downhill, index))
