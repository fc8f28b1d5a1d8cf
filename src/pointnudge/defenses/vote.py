"""A defence that can be proved, after PointCert (Zhang et al., 2023)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pointnudge.clouds import Clouds, by_size, merged
from pointnudge.errors import PointnudgeError
from pointnudge.goal import predictions_of
from pointnudge.randomness import Draws
from pointnudge.victims.defense import Defense, Scorer

_ROUNDING = 1e-4  # a group's two best scores this close, relative to their size, could swap in another batch


def hashes(xyz: Tensor) -> np.ndarray:
    """A uint64 per point (B, N), from the bits of its float32 coordinates, with −0 as 0."""
    bits = (xyz.detach().float().cpu() + 0.0).contiguous().numpy().view(np.uint32).astype(np.uint64)
    state = np.zeros(bits.shape[:2], np.uint64)
    for axis in range(3):  # the mixing function of SplitMix64
        state = state + bits[:, :, axis] + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


class Vote(Defense):
    """Hash each point to a group, classify each group alone, and take the majority. `certify` proves a bound."""

    name = "vote"

    groups: int = Field(64, gt=1)

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        raise PointnudgeError("vote maps clouds to votes, not to clouds: use victim.behind('vote')")

    def _ballots(self, inner: Scorer, points: Tensor) -> tuple[Tensor, Tensor]:
        """The scores (G, K) of the groups that have points, and the cloud that each belongs to (G,).

        A group's points are sorted by their hash and its seed is fixed, so its vote depends on them alone.
        """
        keys = hashes(points[:, :, :3])
        group = ((keys % np.uint64(self.groups)).astype(np.int64) + np.arange(len(keys))[:, None] * self.groups).ravel()
        others = points.detach()[:, :, 3:].flatten(0, 1).cpu().numpy().T  # they order points with equal xyz
        order = torch.from_numpy(np.lexsort((*others[::-1], keys.ravel(), group)))
        present, sizes = torch.from_numpy(group).unique(return_counts=True)
        slots = torch.arange(int(sizes.max())).minimum(sizes[:, None] - 1) + (sizes.cumsum(0) - sizes)[:, None]
        members = points.flatten(0, 1)[order[slots]] + 0.0
        scores = inner(Clouds(members, sizes), torch.zeros_like(sizes))
        if scores.ndim != 2:
            raise PointnudgeError("vote needs a classifier, not a segmenter")
        return scores, (present // self.groups).to(points.device)

    def scores(self, inner: Scorer, points: Tensor, seeds: Tensor) -> Tensor:
        """The vote counts; ties go to the lower class. Their gradient is that of the summed probabilities."""
        scores, owners = self._ballots(inner, points)
        soft = scores.softmax(1).nan_to_num(0)
        return _summed(_votes(scores) + (soft - soft.detach()), owners, len(points))

    @torch.no_grad()
    def certified_points(self, inner: Scorer, clouds: Clouds, labels: Tensor) -> Tensor:
        """How many points of each cloud may change, in any way, with the label still sure to win; −1 if none.

        A changed point alters at most two votes, and each of those closes the lead by at most two.
        """
        rows, bounds = [], []
        for some, points in by_size(clouds, 2**14):
            scores, owners = self._ballots(inner, points)
            best, second = scores.topk(2).values.T
            sure = (best - second > _ROUNDING * (1 + best.abs()))[:, None]
            mine = _summed(_votes(scores) * sure, owners, len(points))
            theirs = mine + _summed((~sure).expand_as(scores).float(), owners, len(points))
            label, classes = (
                labels[some, None].to(mine.device),
                torch.arange(mine.shape[1], device=mine.device),
            )
            lead = mine.gather(1, label) - theirs - (classes < label).float()
            rows.append(some)
            bounds.append((lead.scatter(1, label, torch.inf).amin(1) / 4).floor().clamp(min=-1).long())
        return merged(rows, bounds)


def _votes(scores: Tensor) -> Tensor:
    """One vote per group, as a row of zeros with a one; a group whose scores are NaN abstains."""
    return (predictions_of(scores)[:, None] == torch.arange(scores.shape[1], device=scores.device)).float()


def _summed(votes: Tensor, owners: Tensor, clouds: int) -> Tensor:
    return votes.new_zeros(clouds, votes.shape[1]).index_add(0, owners, votes)
