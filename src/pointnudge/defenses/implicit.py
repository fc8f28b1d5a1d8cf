"""What IF-Defense's variants share (Wu et al., 2020): a cloud is encoded as an occupancy field."""

import math
from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pointnudge.adam import Adam
from pointnudge.clouds import Clouds, radii, valid_mask
from pointnudge.defenses.restoring import Restoring, resampled
from pointnudge.networks.architectures.occupancy import OccupancyNetwork, boxed
from pointnudge.networks.checkpoints.reading import auxiliary
from pointnudge.randomness import Draws


class Implicit(Restoring):
    points: int = Field(1024, gt=5, description="how many to return")
    level: float = Field(0.2, gt=0, lt=1, description="the occupancy that counts as the surface")
    anchor: float = Field(100.0, ge=0, description="with a shell, the weight that holds each point near its start")
    normalise: bool = Field(False, description="end in the unit sphere, rather than in the input's frame")

    @property
    def surface_logit(self) -> float:
        return math.log(self.level / (1 - self.level))

    def on_surface(self, network: OccupancyNetwork, code: Tensor, start: Tensor, draws: Draws) -> Tensor:
        """Points on the surface that `code` describes; `start` has as many of the cloud's own."""
        raise NotImplementedError

    def off_surface(self, network: OccupancyNetwork, code: Tensor, xyz: Tensor, start: Tensor) -> Tensor:
        """A loss that is lowest where the points lie on the surface.

        A solid's surface is where the occupancy equals `level`. A shell has that level on both sides of the surface,
        which would thicken every part, so its points climb to the ridge between the two. They would go on climbing
        along the ridge, away from thin parts and edges, if nothing held them near their `start`.
        """
        logits = network.decode(code, xyz)
        if network.shell:
            return functional.softplus(-logits).sum() + self.anchor * (xyz - start).square().sum()
        return (functional.softplus(logits) - self.level * logits).sum()  # the cross-entropy

    @torch.inference_mode(False)
    @torch.no_grad()
    def restore(self, survivors: Clouds, draws: Draws) -> Tensor:
        network = auxiliary(self.weights, OccupancyNetwork, survivors.points.device)
        frames = [boxed(cloud[mask][None]) for cloud, mask in zip(survivors.points, valid_mask(survivors), strict=True)]
        centre, scale = (torch.cat(parts) for parts in zip(*frames, strict=True))
        clouds = survivors._replace(points=(survivors.points - centre) / scale)
        code = network.encode(resampled(clouds, network.inputs, draws))
        return self.on_surface(network, code, resampled(clouds, self.points, draws), draws) * scale + centre

    def finish(self, xyz: Tensor) -> Tensor:
        if not self.normalise:
            return xyz
        return (xyz - xyz.mean(1, keepdim=True)) / radii(xyz).clamp(min=1e-12)[:, None, None]


def minimised(loss: Callable[[Tensor], Tensor], xyz: Tensor, steps: int, rate: float) -> Tensor:
    """`xyz` after Adam's steps down `loss`."""
    adam = Adam(rate)
    with torch.enable_grad():
        for _ in range(steps):
            (gradient,) = torch.autograd.grad(loss(xyz := xyz.detach().requires_grad_()), xyz)
            xyz = adam.step(xyz.detach(), gradient)
    return xyz
