"""What an attack is given."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pointnudge.budget import Budget
from pointnudge.channels import NORMALS, Channels, Following, columns_of, with_channels
from pointnudge.clouds import Clouds
from pointnudge.devices import sent
from pointnudge.errors import PointnudgeError
from pointnudge.goal import Goal
from pointnudge.networks.blocks.pooling_cache import PoolingCache
from pointnudge.randomness import Draws, next_seeds
from pointnudge.rotations import fitted_rotations, rotation_matrices
from pointnudge.victims.adapter import NoGradient
from pointnudge.victims.victim import Victim

_WIDEST = 6.0  # the range of scores that label smoothing gives; far beyond it a softmax is flat
_NARROWEST = 1e-12  # a span, so that equal scores can be told from no pass
_AVERAGED = 4  # passes of a random victim behind each gradient


class NaNGradient(PointnudgeError):
    def __init__(self) -> None:
        super().__init__("the model's gradient is NaN everywhere, so a gradient attack cannot test it")


class ZeroGradient(PointnudgeError):
    """The victim's gradient was zero at every pass, so a gradient attack has tested nothing."""

    def __init__(self, flat: int, total: int) -> None:
        super().__init__(
            f"the model's gradient is zero on {flat} of {total} clouds, as when it rounds its input or returns "
            "saturated probabilities: return logits, or use a query attack such as query-search or patch-search"
        )


@dataclass
class Usage:
    """What a batch has cost and shown so far, shared by all the subsets of its problem."""

    seeds: Tensor
    queries: Tensor
    gradients: Tensor
    span: Tensor  # from the lowest score to the highest at a cloud's first pass; 0 until then
    sloped: Tensor  # whether the victim has given the cloud a gradient other than zero
    notes: set[str] = field(default_factory=set)
    checked: bool = False

    @classmethod
    def fresh(cls, seeds: Tensor) -> Usage:
        zeros = torch.zeros_like(seeds)
        return cls(seeds, zeros, zeros.clone(), zeros.float(), zeros.bool())


@dataclass(frozen=True)
class Problem:
    """A batch of equal-sized clouds to attack. Attacks see and return xyz only."""

    victim: Victim
    points: Tensor  # (B, N, C): the clean clouds with all their channels
    clean: Tensor  # (B, N, 3)
    goal: Goal
    budget: Budget
    draws: Draws
    channels: Channels
    follows: Following | None
    usage: Usage
    rows: Tensor  # of these clouds in `usage`
    cache: PoolingCache | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Tensor) -> Problem:
        """The problem for some clouds, chosen by row numbers or a mask."""
        rows = (rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows).cpu()
        return replace(
            self,
            points=self.points[rows],
            clean=self.clean[rows],
            goal=self.goal[rows],
            budget=self.budget[rows],
            draws=self.draws[rows],
            follows=None if self.follows is None else self.follows.of(rows),
            rows=self.rows[rows],
            cache=None if self.cache is None else self.cache[rows],
        )

    def cached(self) -> Problem:
        """This problem, prepared for many passes that name their `moved` points. That costs a few passes."""
        return replace(self, cache=self.victim.pooling_cache(self.points, self.movable))

    @property
    def movable(self) -> int:
        """How many points may move."""
        return self.clean.shape[1] if self.budget.points is None else self.budget.points

    def scores(self, xyz: Tensor, index: Tensor | None = None, *, moved: Tensor | None = None) -> Tensor:
        """The victim's logits, counted as queries. `index` (B, M) says which points `xyz` has, if not all.

        `moved` (B, P) promises that no other points have changed or need a gradient; see `cached`.
        When `xyz` needs a gradient and the victim is random, they are the mean of several passes.
        """
        if xyz.requires_grad and not self.usage.sloped[self.rows].all():
            xyz = xyz.view_as(xyz)
            xyz.register_hook(self._note_slope)
        clouds = Clouds(self.with_channels(xyz, index))
        scores = self._pass(clouds, moved)
        if xyz.requires_grad and self.victim.random:
            scores = torch.stack([scores, *(self._pass(clouds) for _ in range(_AVERAGED - 1))]).mean(0)
        if not self.usage.checked:
            self.goal.check(scores)
            self.usage.checked = True
        if not self.usage.span[self.rows].all():
            self._note_span(scores.detach())
        if xyz.requires_grad and torch.is_grad_enabled() and not scores.requires_grad:
            raise NoGradient
        return scores

    def with_channels(self, xyz: Tensor, index: Tensor | None = None) -> Tensor:
        """Whole points from `xyz`. Room coordinates follow it, and normals turn with a rotation."""
        points = with_channels(xyz, self.points, self.follows, index)
        if self.budget.angle is None or (normals := columns_of(self.channels, NORMALS)) is None:
            return points
        turned = points[:, :, normals] @ rotation_matrices(fitted_rotations(xyz, self.clean))
        return torch.cat([points[:, :, : normals.start], turned, points[:, :, normals.stop :]], 2)

    def _note_slope(self, gradient: Tensor) -> None:
        self.usage.sloped[self.rows[(gradient.abs() > 0).flatten(1).any(1).cpu()]] = True

    def _note_span(self, scores: Tensor) -> None:
        top = scores.amax(-1, keepdim=True)
        ranges = (top - scores).nan_to_num(0, 0, 0).amax(-1).reshape(len(scores), -1).mean(1).cpu()
        known = self.usage.span[self.rows]
        self.usage.span[self.rows] = torch.where(known > 0, known, ranges.clamp(min=_NARROWEST))

    def rescaled(self, scores: Tensor, least: float = 0.0, most: float = torch.inf) -> Tensor:
        """`scores` times the factor that brings each cloud's span at its first pass between `least` and `most`."""
        span = self.usage.span[self.rows]
        factor = torch.where(span > _NARROWEST, span.clamp(least, most) / span, 1)
        return scores * sent(factor, scores.device).view(-1, *[1] * (scores.ndim - 1))

    def cross_entropy(self, scores: Tensor) -> Tensor:
        """The goal's cross-entropy per cloud, on scores scaled down if they were too confident at the first pass.

        Without that its gradient would vanish, and a model would look robust for having large scores.
        """
        return self.goal.cross_entropy(self.rescaled(scores, most=_WIDEST))

    def _pass(self, clouds: Clouds, moved: Tensor | None = None) -> Tensor:
        self.usage.queries.index_add_(0, self.rows, torch.ones_like(self.rows))  # rows may repeat
        if self.cache is not None and moved is not None:
            return self.victim.scores_after_moving(clouds.points, self.cache, moved)
        return self.victim.scores(clouds, next_seeds(self.usage.seeds[self.rows] + self.usage.queries[self.rows]))

    def gradient(self, loss: Tensor, variable: Tensor) -> Tensor:
        """The gradient of each cloud's `loss` (B,), with zeros where it is not a number."""
        (gradient,) = torch.autograd.grad(loss.sum(), variable, allow_unused=True)
        if gradient is None:
            raise NoGradient
        if not self.usage.gradients.any() and not gradient.isfinite().any():
            raise NaNGradient
        self.usage.gradients.index_add_(0, self.rows, torch.ones_like(self.rows))
        return gradient.nan_to_num(0, 0, 0)

    def project(self, xyz: Tensor) -> Tensor:
        return self.budget.project(xyz, self.clean)

    def distance(self, xyz: Tensor) -> Tensor:
        """The L2 norm of all of each cloud's shifts (B,)."""
        return (xyz - self.clean).norm(dim=(1, 2))

    def fooled(self, scores: Tensor) -> Tensor:
        """The share of each cloud's labels that `scores` get wrong by enough to survive rounding."""
        scores = scores.detach()
        spread = scores.amax(-1) - scores.mean(-1)
        return self.goal.share(self.goal.lead(scores) < -spread * 2e-4)

    def can_afford(self, queries: int) -> Tensor:
        """Which clouds have room, within `queries` passes, for one more attempt, its confirmation and the verdict."""
        reserve = 1 + 3 * self.victim.passes if self.victim.random else 2
        return (self.usage.queries[self.rows] + reserve <= queries).to(self.clean.device)

    def confirmed(self, xyz: Tensor, fooled: Tensor) -> Tensor:
        """Which of the `fooled` clouds stay fooled.

        A random victim must be fooled in ten more passes (twice its `passes`), or a search would stop at a lucky one.
        """
        fooled = fooled.clone()
        for _ in range(2 * self.victim.passes if self.victim.random else 0):
            if fooled.any():
                some = self[fooled]
                fooled[fooled.clone()] = some.fooled(some.scores(xyz.detach()[fooled])) == 1
        return fooled
