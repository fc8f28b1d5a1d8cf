"""The point-detach attack."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.base import Attack
from pointnudge.attacks.loops.steps import largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.errors import PointnudgeError
from pointnudge.networks.base import Network


class Detach(Attack):
    """Remove the points that matter most, a few at a time (Yang et al., 2019; Zheng et al., 2019)."""

    name = "detach"
    default_budget = Budget(points=200)
    changes = "removes"

    rule: Literal["pooling", "saliency"] | None = Field(
        None,
        description="by default pooling where the network exposes it, and saliency elsewhere",
    )
    steps: int | None = Field(None, gt=0, description="by default one per point, or per 5 with saliency")

    def run(self, problem: Problem) -> Tensor:
        exposed = getattr(problem.victim.model, "exposes_pooling", False) and not problem.victim.defenses
        rule = self.rule or ("pooling" if exposed else "saliency")
        if rule == "pooling" and not exposed:
            raise PointnudgeError("detach setting rule=pooling needs an undefended PointNet; use rule=saliency")
        problem.usage.notes.add(f"detach ranked points by the {rule} rule.")
        total = problem.movable
        steps = min(self.steps or math.ceil(total / (1 if rule == "pooling" else 5)), total)
        index = torch.arange(problem.clean.shape[1], device=problem.clean.device).expand(len(problem), -1)
        for step in range(steps):
            worth = (_pooling_worth if rule == "pooling" else _saliency)(problem, index)
            removed = total * (step + 1) // steps - total * step // steps
            index = index.gather(1, largest(worth, index.shape[1])[:, removed:].sort().values)
        return ops.gather(problem.clean, index)


def _saliency(problem: Problem, index: Tensor) -> Tensor:
    """How much the loss would fall if each point slid to the cloud's median, which resembles removal."""
    xyz = ops.gather(problem.clean, index).requires_grad_()
    gradient = problem.gradient(problem.cross_entropy(problem.scores(xyz, index)), xyz)
    outward = xyz.detach() - xyz.detach().median(1, keepdim=True).values
    return outward.norm(dim=2) * (outward * gradient).sum(2)


def _pooling_worth(problem: Problem, index: Tensor) -> Tensor:
    """How much the label's score would fall if each channel that a point wins went to the runner-up."""
    victim, goal = problem.victim, problem.goal
    network = victim.model
    assert isinstance(network, Network)
    problem.usage.queries[problem.rows] += 1
    problem.usage.sloped[problem.rows] = True
    with victim.adapter.frozen():
        features = network.before_pooling(ops.gather(problem.points[:, :, : network.channels], index))
        first, winner = features.max(1)
        second = features.scatter_(1, winner[:, None], -torch.inf).amax(1)
        scores = victim.among_classes(network.after_pooling(first.requires_grad_()))
    goal.check(scores)
    chosen = scores.gather(1, (goal.labels if goal.targets is None else goal.targets)[:, None])
    gradient = problem.gradient(chosen if goal.targets is None else -chosen, first)
    return first.new_zeros(index.shape).scatter_add_(1, winner, (first.detach() - second) * gradient)
