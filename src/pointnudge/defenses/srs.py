"""Simple random sampling."""

from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds
from pointnudge.errors import PointnudgeError
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense


class SRS(Defense):
    """Delete points at random (Yang et al., 2019)."""

    name = "srs"

    count: int | None = Field(None, ge=0, description="how many; by default 500 of every 1,024")

    @property
    def is_random(self) -> bool:
        return True

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        size = points.shape[1]
        count = size * 500 // 1024 if self.count is None else self.count
        if count >= size:
            raise PointnudgeError(f"srs count={count} leaves nothing of {size} points")
        return Clouds(ops.gather(points, draws.distinct(size, size - count).sort().values))
