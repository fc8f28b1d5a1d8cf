"""IF-Defense by optimisation: ConvONet-Opt and ONet-Opt."""

import torch
from pydantic import Field
from torch import Tensor

from pointnudge.defenses.implicit import Implicit, minimised
from pointnudge.distances import neighbour_squared
from pointnudge.networks.architectures.occupancy import OccupancyNetwork
from pointnudge.randomness import Draws


class ImplicitOpt(Implicit):
    steps: int = Field(201, gt=0)
    rate: float = Field(0.001, gt=0, description="Adam's learning rate")
    repulsion: float = Field(500.0, ge=0, description="the weight of the term that spreads points evenly")

    def on_surface(self, network: OccupancyNetwork, code: Tensor, start: Tensor, draws: Draws) -> Tensor:
        def loss(xyz: Tensor) -> Tensor:
            squared = neighbour_squared(xyz, 5).clamp(min=1e-12)
            crowding = ((0.07 - squared.sqrt()) * torch.exp(-squared / 0.03**2)).mean((1, 2)).sum()
            return self.off_surface(network, code, xyz, start) + self.repulsion * crowding

        jittered = (start + 0.01 * draws.normal(*start.shape[1:])).clamp(-0.45, 0.45)
        return minimised(loss, jittered, self.steps, self.rate)


class ConvONetOpt(ImplicitOpt):
    """Pull the points onto the surface that a convolutional occupancy network sees (Wu et al., 2020)."""

    name = "convonet-opt"

    weights: str = "convonet"
    anchor: float = Field(50.0, ge=0)


class ONetOpt(ImplicitOpt):
    """Pull the points onto the surface that an occupancy network sees (Wu et al., 2020)."""

    name = "onet-opt"

    weights: str = "onet"
