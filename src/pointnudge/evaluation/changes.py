"""What happened to each point of one cloud."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pointnudge.budget import sources

MOST_DRAWN = 8192  # points of one cloud


@dataclass(frozen=True)
class Change:
    """A cloud before and after. A clean point that is the source of none was removed."""

    clean: Tensor  # (N, C)
    points: Tensor  # (M, C)
    sources: Tensor  # (M,): the clean point that each came from, or for an added point the nearest
    added: int = 0  # how many points at the end are new
    clean_labels: dict[str, Tensor] = field(default_factory=dict)  # for a segmenter, (N,) each
    labels: dict[str, Tensor] = field(default_factory=dict)  # for a segmenter, (M,) each
    whole: bool = True  # whether these are all of the cloud's points, exactly as the model saw them

    @classmethod
    def between(cls, clean: Tensor, points: Tensor) -> Change:
        origins = sources(points[None, :, :3].contiguous(), clean[None, :, :3].contiguous())[0]
        return cls(clean, points, origins, max(len(points) - len(clean), 0))

    @classmethod
    def around(cls, clean: Tensor, points: Tensor, centre: Tensor, reach: float) -> Change:
        """The part of a scan that lies within `reach` of `centre`."""
        near_before, near_after = ((each[:, :3] - centre).norm(dim=1) <= reach for each in (clean, points))
        if not near_before.any():
            return cls.between(clean, points)
        if len(points) >= len(clean):  # points keep their places, wherever they go
            near_after = torch.cat([near_before, torch.ones(len(points) - len(clean), dtype=torch.bool)])
        return replace(cls.between(clean[near_before, :3], points[near_after, :3]), whole=False)

    @property
    def moved(self) -> Tensor:
        """Which points are not where their source is: (M,)."""
        return (self.points[:, :3] != self.clean[self.sources, :3]).any(1)

    def _touched(self) -> Tensor:
        """Which clean points moved, went, or are nearest to a new one: (N,)."""
        touched = torch.ones(len(self.clean), dtype=torch.bool).index_fill(0, self.sources, False)
        return touched.index_fill(0, self.sources[self.moved], True)

    def drawable(self) -> Change:
        """At most `MOST_DRAWN` clean points and what became of them: those that changed, then a seeded draw."""
        if len(self.clean) <= MOST_DRAWN:
            return self
        order = torch.randperm(len(self.clean), generator=torch.Generator().manual_seed(0))
        kept = order[(~self._touched()[order]).byte().argsort(stable=True)[:MOST_DRAWN]].sort().values
        places = torch.full((len(self.clean),), -1).index_copy(0, kept, torch.arange(len(kept)))[self.sources]
        after = places >= 0
        return replace(
            self,
            clean=self.clean[kept, :3],
            points=self.points[after, :3],
            sources=places[after],
            added=int(after[len(after) - self.added :].sum()),
            clean_labels={name: each[kept] for name, each in self.clean_labels.items()},
            labels={name: each[after] for name, each in self.labels.items()},
            whole=False,
        )
