"""What a defence must provide."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import SerializeAsAny
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds, by_size, checked, merged_clouds, repeated
from pointnudge.errors import PointnudgeError
from pointnudge.hashing import fingerprint
from pointnudge.memo import once
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.specs import Method
from pointnudge.victims.fingerprints import method_fingerprint
from pointnudge.victims.straight_through import passes_gradient, straight_through

Scorer = Callable[[Clouds, Tensor], Tensor]  # clouds, and a seed for each, to scores


class Defense(Method):
    """Settings plus `apply`, which maps clouds to clouds. One that does more overrides `scores` instead."""

    kind: ClassVar[str] = "defence"
    package: ClassVar[str] = "pointnudge.defenses"

    @property
    def is_random(self) -> bool:
        """Whether `apply` uses its draws. If not, it gets the same ones for every cloud and pass."""
        return False

    @property
    def maps_clouds(self) -> bool:
        """Whether it works through `apply` alone."""
        return type(self).scores is Defense.scores

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        """Defended clouds from equal-sized `points` (B, N, C). It need not be differentiable."""
        raise NotImplementedError

    def _applied(self, points: Tensor, seeds: Tensor) -> Clouds:
        def applied(given: Tensor) -> Clouds:
            draws = Draws.seeded(seeds if self.is_random else torch.zeros_like(seeds), points.device)
            defended = self.apply(given.clone(), draws)
            if not (isinstance(defended, Clouds) and isinstance(defended.points, Tensor)):
                raise PointnudgeError(f"{self.title()}.apply must return pn.Clouds of a tensor")
            return defended

        if not (points.requires_grad and torch.is_grad_enabled()):
            return applied(points.detach())
        try:
            if passes_gradient((defended := applied(points)).points, points):
                return defended
        except RuntimeError as error:
            if "requires grad" not in str(error) and "inplace operation" not in str(error):
                raise
            defended = applied(points.detach())  # it leaves torch, or overwrites what its gradient needs
        return straight_through(defended, points)

    def scores(self, inner: Scorer, points: Tensor, seeds: Tensor) -> Tensor:
        defended = once(  # every target model of an experiment meets the same defended clouds
            "defences",
            lambda: fingerprint(method_fingerprint(self), points, seeds if self.is_random else None),
            partial(self._applied, points, seeds),
        )
        scores = inner(defended, next_seeds(seeds))
        if scores.ndim == 2:
            return scores
        # A segmenter owes a label for every point it was given: each takes that of the nearest survivor.
        return ops.gather(scores, ops.nearest(points[:, :, :3], repeated(defended)[:, :, :3], 1)[:, :, 0])

    def __call__(self, points: Any, lengths: Any = None, *, seed: int = 0) -> Clouds:
        """The clouds as the model behind this defence would see them."""
        clouds = checked(points, lengths)
        seeds = identities(clouds, seed)
        rows, parts = zip(*by_size(clouds, 2**14), strict=True)
        return merged_clouds(rows, [self._applied(part, seeds[some]) for some, part in zip(rows, parts, strict=True)])


def chain(specs: Iterable[str | Defense]) -> tuple[Defense, ...]:
    """Defences in the order that a cloud meets them. A string may join several with `+`, or be `none`."""
    parts = [part for spec in specs for part in (re.split(r"\+(?!\d)", spec) if isinstance(spec, str) else [spec])]
    return tuple(Defense.parse(part) for part in parts if part != "none")


class StraightThrough(Defense):
    """Another defence, with its own gradient replaced by a straight-through one."""

    inner: SerializeAsAny[Defense]

    def __str__(self) -> str:
        return str(self.inner)

    @property
    def is_random(self) -> bool:
        return self.inner.is_random

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        return self.inner.apply(points.detach(), draws)
