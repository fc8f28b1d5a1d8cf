"""Grouping the nearest points of sampled centres."""

from torch import Tensor

from pointnudge import ops
from pointnudge.networks.blocks.grouping import Grouping


class NearestGrouping(Grouping):
    """A block on the `neighbours` nearest points of `count` centres, which farthest-point sampling chooses."""

    def __init__(self, count: int, neighbours: int) -> None:
        super().__init__()
        self.count, self.neighbours = count, neighbours

    def groups(self, xyz: Tensor) -> tuple[Tensor, Tensor]:
        """The centres (B, S, 3), and their neighbours' indices (B, S, K). The first neighbour is the centre."""
        centres = self.centres(xyz.detach(), self.count)
        return centres, ops.nearest(centres, xyz.detach(), self.scaled(self.neighbours))
