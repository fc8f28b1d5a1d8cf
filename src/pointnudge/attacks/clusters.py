"""Adversarial clusters, and what they share with adversarial objects."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.adam import AdamAttack, Iterate, Variables
from pointnudge.attacks.loops.steps import clean_gradient, largest
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.distances import chamfer

_NEAR = 0.2


def vulnerable_groups(problem: Problem, count: int, size: int) -> tuple[Tensor, Tensor]:
    """Group each cloud's 128 most sensitive points by DBSCAN, and keep the `count` largest groups.

    Returns `size` members drawn from each (B, count, size, 3), and each group's most central (B, count, 3).
    """
    from sklearn.cluster import DBSCAN

    strengths = clean_gradient(problem).norm(dim=2)
    seeds = largest(strengths, 128)
    seeds = seeds.gather(1, problem.draws.distinct(seeds.shape[1], seeds.shape[1]))
    members, centres = [], []
    for cloud, felt in zip(ops.gather(problem.clean, seeds).cpu(), strengths.gather(1, seeds).cpu() > 0, strict=True):
        cloud = cloud[felt] if felt.any() else cloud
        labels = DBSCAN(eps=_NEAR, min_samples=3).fit_predict(cloud.numpy())
        groups = [cloud[labels == label] for label in np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")]
        spare = cloud[labels >= 0] if groups else cloud
        for missing in range(count - len(groups)):  # a random seed with the seeds near it
            groups.append(cloud[(cloud - spare[missing % len(spare)]).norm(dim=1) <= _NEAR])
        for group in groups[:count]:
            members.append(group[torch.arange(size) % len(group)])
            centres.append(group[(group - group.mean(0)).norm(dim=1).argmin()])
    shape, device = (len(problem), count), problem.clean.device
    return torch.stack(members).unflatten(0, shape).to(device), torch.stack(centres).unflatten(0, shape).to(device)


class AddedGroups(AdamAttack):
    """Settings for adding the budget's points in a few equal groups."""

    changes = "adds"

    steps: int = Field(500, gt=0)
    rounds: int = Field(5, gt=0, description="steps of the search for the weight")
    kappa: float = Field(0.0, ge=0)
    groups: int = Field(3, gt=0)
    weight: float = Field(5.0, ge=0, description="of the size, in the first round")
    max_weight: float = Field(30.0, ge=0)

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        return problem.goal.margin(step.scores, self.kappa) + step.weight * step.size

    def weight_range(self) -> tuple[float, float]:
        return self.weight, max(self.max_weight, self.weight)

    def shape(self, problem: Problem) -> tuple[int, int]:
        """How many groups, of how many points."""
        count = min(self.groups, problem.movable)
        return count, problem.movable // count


class _ClusterPoints(Variables):
    def __init__(self, problem: Problem, count: int, size: int) -> None:
        super().__init__(problem)
        self._members = vulnerable_groups(problem, count, size)[0]

    def start(self) -> Tensor:
        return self.clipped(self._members + 1e-7 * self.problem.draws.normal(*self._members.shape[1:]))

    def cloud(self, values: Tensor) -> Tensor:
        return torch.cat([self.problem.clean, values.flatten(1, 2)], 1)

    def clipped(self, values: Tensor) -> Tensor:
        return self.problem.project(self.cloud(values))[:, self.problem.clean.shape[1] :].reshape(values.shape)

    def size(self, values: Tensor, xyz: Tensor, scores: Tensor) -> Tensor:
        diameters = (values[:, :, :, None] - values[:, :, None]).norm(dim=4).amax((2, 3))
        return diameters.sum(1) + 0.1 * chamfer(values.flatten(1, 2), self.problem.clean)


class Clusters(AddedGroups):
    """Add tight clusters of points near the surface: by default 96 points in three (Xiang et al., 2019)."""

    name = "clusters"
    default_budget = Budget(points=96)

    def variables(self, problem: Problem) -> Variables:
        return _ClusterPoints(problem, *self.shape(problem))
