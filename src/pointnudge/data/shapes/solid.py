"""A union of primitives, with an exact inside and an evenly sampled surface."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointnudge.data.shapes.parts import Part

_SKIN = 1e-7  # how far from a surface its two sides are probed
_CENTRING_POINTS = 512


@dataclass(frozen=True, repr=False)
class Solid:
    """Parts that may touch and overlap."""

    parts: tuple[Part, ...]

    def __repr__(self) -> str:
        return f"Solid(parts={len(self.parts)})"

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each of (..., 3) points is inside."""
        given = np.asarray(points, dtype=np.float64)
        flat = given.reshape(-1, 3)
        return np.any([part.contains(flat) for part in self.parts], axis=0).reshape(given.shape[:-1])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, 3) float64 points spread evenly at random over the surface that is not buried."""
        found = np.empty((0, 3))
        while len(found) < count:
            found = np.concatenate([found, self._exposed(2 * (count - len(found)) + 16, rng)])
        return rng.permutation(found)[:count]

    def normalised(self, rng: np.random.Generator) -> Solid:
        """The solid centred on a sample of its surface, and scaled to touch the unit sphere."""
        centre = self.sample(_CENTRING_POINTS, rng).mean(axis=0)
        radius = max(part.reach(centre) for part in self.parts)
        return Solid(tuple(part.moved(*-centre).scaled(1 / radius) for part in self.parts))

    def _exposed(self, tries: int, rng: np.random.Generator) -> np.ndarray:
        areas = np.array([part.area for part in self.parts])
        counts = rng.multinomial(tries, areas / areas.sum())
        samples = [part.sample(count, rng) for part, count in zip(self.parts, counts, strict=True)]
        points, normals = map(np.concatenate, zip(*samples, strict=True))
        hidden = self.contains(points + _SKIN * normals)
        # Where the faces of two parts coincide, the points of the first stand for both.
        beneath = points - _SKIN * normals
        for part, later in zip(self.parts, counts.cumsum(), strict=True):
            hidden[later:] |= part.contains(beneath[later:])
        return points[~hidden]
