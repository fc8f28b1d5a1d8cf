"""Passing a gradient through a defence as if it had left its points where they were (Athalye et al., 2018)."""

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds, radii, repeated


def passes_gradient(defended: Tensor, points: Tensor) -> bool:
    """Whether `defended` has any gradient with respect to `points`. Rounding, for one, has none."""
    if not defended.requires_grad:
        return False
    xyz = defended[:, :, :3]
    uneven = torch.arange(xyz.numel(), device=xyz.device).view(xyz.shape).to(xyz.dtype).sin()  # centring cancels ones
    (gradient,) = torch.autograd.grad(xyz, points, uneven, retain_graph=True, allow_unused=True)
    return gradient is not None and bool(gradient.isfinite().all() and gradient.flatten(1).any(1).all())


def _standardised(xyz: Tensor) -> Tensor:
    centred = xyz - xyz.mean(1, keepdim=True)
    return centred / centred.square().sum(2).mean(1).sqrt().clamp(min=1e-30)[:, None, None]


def straight_through(defended: Clouds, points: Tensor) -> Clouds:
    """`defended`, with each point passing its gradient to the input `points` that it most likely came from."""
    given, made = points[:, :, :3], repeated(defended).detach()[:, :, :3]
    change, fixed = given - given.detach(), given.detach()
    if made.shape == fixed.shape:  # perhaps the same points in the same order
        in_order = (_standardised(made) * _standardised(fixed)).sum(2).mean(1) > 0.9
        passed = torch.where(in_order[:, None, None], change, _by_position(made, fixed, change))
    else:
        passed = _by_position(made, fixed, change)
    whole = defended.points.detach()
    return defended._replace(points=torch.cat([whole[:, :, :3] + passed, whole[:, :, 3:]], 2))


def _by_position(made: Tensor, given: Tensor, change: Tensor) -> Tensor:
    """Each made point's `change`: that of the given point it is a copy of, or else the mean of those it is nearest."""
    gaps = (made.mean(1) - given.mean(1)).norm(dim=1) + (radii(made) - radii(given)).abs()
    reframed = (gaps > 0.5 * radii(given))[:, None, None]
    made, given = (torch.where(reframed, _standardised(each), each) for each in (made, given))
    source, heir = ops.nearest(made, given, 1)[:, :, 0], ops.nearest(given, made, 1)
    nearest = ops.gather(change, source)
    sums = nearest.scatter_add(1, heir.expand(-1, -1, 3), change)
    counts = torch.ones_like(nearest[:, :, :1]).scatter_add_(1, heir, torch.ones_like(change[:, :, :1]))
    copied = (made == ops.gather(given, source)).all(2).all(1)[:, None, None]
    return torch.where(copied, nearest, sums / counts)
