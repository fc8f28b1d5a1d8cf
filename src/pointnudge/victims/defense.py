"""What a defence must provide."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import Clouds, by_size, checked, merged_clouds, repeated
from pointnudge.hashing import fingerprint
from pointnudge.memo import once
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.specs import Method
from pointnudge.victims.fingerprints import method_fingerprint

Scorer = Callable[[Clouds, Tensor], Tensor]  # clouds, and a seed for each, to scores


class Defense(Method):
    """Settings plus `apply`, which maps clouds to clouds. One that does more overrides `scores` instead."""

    kind: ClassVar[str] = "defence"
    package: ClassVar[str] = "pointnudge.defenses"

    @property
    def is_random(self) -> bool:
        """Whether `apply` uses its draws. If not, it gets the same ones for every cloud and pass."""
        return False

    def apply(self, points: Tensor, draws: Draws) -> Clouds:
        """Defended clouds from equal-sized `points` (B, N, C), differentiably where that is possible."""
        raise NotImplementedError

    def _applied(self, points: Tensor, seeds: Tensor) -> Clouds:
        return self.apply(points, Draws.seeded(seeds if self.is_random else torch.zeros_like(seeds), points.device))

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
