"""The changes that adversarial training makes to a batch: quick forms of the audit's threats.

They take a few passes, where the audit's attacks take hundreds, and draw from torch's global generator.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointnudge import ops, progress
from pointnudge.attacks import attack
from pointnudge.attacks.loops.steps import direction
from pointnudge.budget import Budget, sources
from pointnudge.channels import Channels, following, with_channels
from pointnudge.clouds import radii
from pointnudge.rotations import rotation_matrices
from pointnudge.training.augment import mapped
from pointnudge.victims.victim import Victim


@dataclass(frozen=True)
class Batch:
    """Clean clouds, and the model's `scores` for them, through which their gradient can be taken."""

    model: nn.Module
    points: Tensor
    labels: Tensor
    scores: Tensor
    channels: Channels
    resolution: float  # the share of each cloud's points that `points` holds

    @property
    def xyz(self) -> Tensor:
        return self.points.detach()[:, :, :3]

    def moved(self, xyz: Tensor) -> Tensor:
        clean = self.points.detach()
        return with_channels(xyz, clean, following(clean, self.channels))

    def gradient(self, xyz: Tensor | None = None) -> Tensor:
        """The gradient of the cross-entropy at `xyz`, or at the clean clouds."""
        given, scores = self.points, self.scores
        if xyz is not None:
            with _fixed_weights(self.model):
                scores = self.model(self.moved(given := xyz.detach().requires_grad_()))
        loss = functional.cross_entropy(scores.flatten(0, -2), self.labels.flatten(), reduction="sum")
        return torch.autograd.grad(loss, given, retain_graph=xyz is None)[0][:, :, :3].nan_to_num(0, 0, 0)

    def taken(self, points: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """`points`, with the labels of the clean points at `index` if there is a label per point."""
        return points, self.labels.gather(1, index) if self.labels.ndim == 2 else self.labels


@contextmanager
def _fixed_weights(model: nn.Module) -> Iterator[None]:
    learning = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    try:
        yield
    finally:
        for weight in learning:
            weight.requires_grad_(True)


def _within(shift: Tensor, radius: Tensor | float) -> Tensor:
    return shift * (radius / shift.norm(dim=2, keepdim=True).clamp(min=1e-30)).clamp(max=1)


def dense(batch: Batch, budget: Budget, steps: int) -> tuple[Tensor, Tensor]:
    """Projected gradient steps with momentum, in which every point moves by the same length."""
    assert budget.radius is not None
    velocity = direction(batch.gradient(), "l2")
    shift = budget.radius * direction(velocity, "point")
    for _ in range(steps - 1):
        velocity = 0.5 * velocity + direction(batch.gradient(batch.xyz + shift), "l2")
        shift = _within(shift + 2.5 * budget.radius / steps * direction(velocity, "point"), budget.radius)
    return batch.moved(batch.xyz + shift), batch.labels


def few_points(batch: Batch, budget: Budget, steps: int) -> tuple[Tensor, Tensor]:
    """Points drawn in proportion to their gradient go as far as they may along it, and then take further steps."""
    assert budget.points is not None and budget.radius is not None
    gradient = direction(batch.gradient(), "l2")
    chosen = (gradient.norm(dim=2) + 1e-3).multinomial(min(budget.points, gradient.shape[1]))
    reach = torch.zeros_like(gradient[:, :, :1]).scatter_(1, chosen[:, :, None], budget.radius)
    shift = reach * functional.normalize(direction(gradient, "point") + 0.3 * torch.randn_like(gradient), dim=2)
    for _ in range(steps - 1):
        shift = _within(shift + reach / steps * direction(batch.gradient(batch.xyz + shift), "point"), reach)
    return batch.moved(batch.xyz + shift), batch.labels


def remove(batch: Batch, budget: Budget, steps: int) -> tuple[Tensor, Tensor]:
    """The points go whose move towards the centre would raise the loss most (Zheng et al., 2019)."""
    assert budget.points is not None
    saliency = (batch.gradient() * (batch.xyz.mean(1, keepdim=True) - batch.xyz)).sum(2)
    count = min(math.ceil(budget.points * batch.resolution), saliency.shape[1] - 1)
    index = saliency.argsort(1)[:, : saliency.shape[1] - count].sort().values
    return batch.taken(ops.gather(batch.points.detach(), index), index)


def rotate(batch: Batch, budget: Budget, steps: int) -> tuple[Tensor, Tensor]:
    """A turn about a random axis. Large angles are the likelier, as they are the harder."""
    assert budget.angle is not None
    xyz = batch.xyz
    axes = functional.normalize(torch.randn_like(xyz[:, 0]), dim=1)
    matrices = rotation_matrices(axes * math.radians(budget.angle) * torch.rand_like(axes[:, :1]) ** (1 / 3))
    centre = xyz.mean(1, keepdim=True)
    return mapped(batch.points.detach(), matrices, batch.channels, centre - centre @ matrices), batch.labels


def corruptions(batch: Batch, budget: Budget, steps: int) -> tuple[Tensor, Tensor]:
    """Noise, stray points and a hole, each in half of the clouds and at a random strength."""
    xyz, size = batch.xyz, radii(batch.xyz)[:, None, None]
    strengths = (2 * torch.rand(3, len(xyz), 1, 1).to(xyz) - 1).clamp(min=0)
    stray = torch.rand_like(xyz[:, :, :1]) < 0.1 * strengths[0]
    anywhere = xyz.mean(1, keepdim=True) + size * (2 * torch.rand_like(xyz) - 1)
    points = batch.moved(torch.where(stray, anywhere, xyz + 0.04 * size * strengths[1] * torch.randn_like(xyz)))
    # Copies of the other points fill the places of those nearest to a random one, so the sizes stay equal.
    order = (xyz - xyz[:, int(torch.randint(xyz.shape[1], ())), None]).norm(dim=2).argsort(1, descending=True)
    kept = (xyz.shape[1] * (1 - 0.4 * strengths[2, :, 0])).ceil().long()
    index = order.gather(1, torch.randperm(xyz.shape[1], device=xyz.device) % kept)
    return batch.taken(ops.gather(points, index), index)


# Each with the limits that its budget must have.
QUICK: dict[str, tuple[Callable[[Batch, Budget, int], tuple[Tensor, Tensor]], set[str]]] = {
    "dense": (dense, {"radius"}),
    "few-point": (few_points, {"points", "radius"}),
    "add": (few_points, {"points", "radius"}),  # a moved point is an added one, less one that hardly mattered
    "remove": (remove, {"points"}),
    "rotate": (rotate, {"angle"}),
    "corruptions": (corruptions, set()),
}


def perturbed(batch: Batch, name: str, budget: Budget | None, steps: int) -> tuple[Tensor, Tensor]:
    """The clouds and labels after the quick adversary `name`, or else after the attack with that SPEC."""
    if name in QUICK:
        return QUICK[name][0](batch, budget or Budget(), steps)
    with progress.shown_by(None):
        points = attack(Victim(batch.model), batch.points.detach(), batch.labels, name, budget=budget).points
    return batch.taken(points, sources(points[:, :, :3], batch.xyz))
