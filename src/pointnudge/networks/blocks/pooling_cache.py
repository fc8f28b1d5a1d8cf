"""Updating a maximum over a cloud's points when a few of them move, without recomputing the rest."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.networks.blocks.layers import MLP


@dataclass(frozen=True)
class PoolingCache:
    """The highest few outputs of an MLP in each channel (B, K, C), and the points that give them."""

    values: Tensor
    points: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, mlp: MLP, clouds: Tensor, moving: int) -> PoolingCache:
        """One more per channel than there are `moving` points, so that one always stays."""
        values, points = zip(*(mlp(cloud).topk(moving + 1, 0) for cloud in clouds), strict=True)
        return cls(torch.stack(values).to(clouds.dtype), torch.stack(points))

    def __getitem__(self, rows: Tensor) -> PoolingCache:
        return PoolingCache(self.values[rows], self.points[rows])

    def max(self, mlp: MLP, clouds: Tensor, moved: Tensor) -> Tensor:
        """`mlp.max(clouds)`, where only the points `moved` (B, P) have changed. Only they get a gradient."""
        gone = torch.zeros_like(clouds[:, :, 0]).scatter_(1, moved, -torch.inf)
        stayed = self.values + gone.gather(1, self.points.flatten(1)).view_as(self.values)
        return mlp.max(ops.gather(clouds, moved)).maximum(stayed.amax(1))
