"""Provable accuracy against any few changed points."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.clouds import Clouds
from pointnudge.data import Dataset, Source
from pointnudge.defenses import Vote
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.frames import framed_for
from pointnudge.evaluation.inputs import in_parts, labelled_for, read
from pointnudge.metrics import Rate
from pointnudge.victims.victim import Victim

_RANDOM = "the model is random: its passes differ, so no certificate holds for it"


@dataclass(frozen=True)
class Certificate:
    points: int
    bounds: Tensor  # per cloud, the most points that may change; −1 where the vote is wrong or too close to call
    notes: tuple[str, ...] = ()

    @property
    def total(self) -> int:
        return len(self.bounds)

    @property
    def certified(self) -> int:
        return self.rate(self.points).count

    def rate(self, points: int) -> Rate:
        """The share of clouds that no change to `points` points can make wrong."""
        return Rate.over(self.bounds >= points, None, "clouds")


def why_not_certifiable(victim: Victim) -> str | None:
    """Why `victim` cannot be certified, if it cannot."""
    if not any(isinstance(defense, Vote) for defense in victim.defenses):
        return "only a voting model can be certified: use pointnet-voter, or put the defence vote in front"
    if not isinstance(victim.defenses[0], Vote):
        return (
            f"{victim.defenses[0].title()} comes before the vote and depends on the whole cloud, "
            "so one changed point could alter every group: nothing can be certified"
        )
    return _RANDOM if victim.random_model else None


def certify(victim: Victim, data: Dataset | Source, points: int = 1) -> Certificate:
    """Prove, cloud by cloud, that no attack which moves, adds or removes `points` points can succeed.

    The proof covers the cloud as the model gets it, after any sampling or centring of a file.

    Example:
        >>> import pointnudge as pn
        >>> certify(pn.load_model("pointnet-voter"), pn.load_data(limit=8), points=1).total
        8
    """
    if points < 0:
        raise PointnudgeError(f"points must not be negative, not {points}")
    data = framed_for(victim, data)
    if cause := why_not_certifiable(victim):
        raise PointnudgeError(cause)
    first = read(data, slice(2))
    if (victim := victim.settled(first.points, first.lengths)).random_model:
        raise PointnudgeError(_RANDOM)
    vote, bounds = victim.defenses[0], []
    notes: list[str] = []
    assert isinstance(vote, Vote)
    with progress.task("Certifying", len(data)) as advance:
        for part in in_parts(data):
            part = labelled_for(victim, part, 0)
            assert part.labels is not None
            clouds = Clouds(part.points.to(victim.device), part.lengths)
            bounds.append(vote.certified_points(partial(victim.scores, depth=1), clouds, part.labels).cpu())
            notes += part.notes
            advance(len(part))
    return Certificate(points, torch.cat(bounds), tuple(dict.fromkeys(notes)))
