"""The Nudge paper's point removal."""

from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds
from pointnudge.errors import PointnudgeError
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense


class RemoveFar(Defense):
    """Delete the points farthest from the centroid (Zhao et al., 2020)."""

    name = "remove-far"

    count: int = Field(20, ge=0, description="how many")

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        if self.count >= points.shape[1]:
            raise PointnudgeError(f"remove-far count={self.count} leaves nothing of {points.shape[1]} points")
        xyz = points.detach()[:, :, :3]
        nearest = (xyz - xyz.mean(1, keepdim=True)).norm(dim=2).argsort(dim=1, stable=True)
        return Clouds(ops.gather(points, nearest[:, : points.shape[1] - self.count].sort().values))
