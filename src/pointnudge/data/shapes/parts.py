"""Primitives: a flat outline, either pushed along an axis or spun around one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

Point = Sequence[float] | np.ndarray
Outline = Sequence[Sequence[float]] | np.ndarray


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """A solid made from the closed (K, 2) `outline`. Its own axes are the rows of `axes`, at `origin`."""

    outline: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))

    @property
    @abstractmethod
    def area(self) -> float:
        """The area of its whole surface."""

    @abstractmethod
    def reach(self, centre: np.ndarray) -> float:
        """How far its farthest point is from `centre`."""

    @abstractmethod
    def _holds(self, local: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _surface(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]: ...

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) points is inside."""
        return self._holds(self._local(points))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points spread evenly at random over its surface, and their outward normals."""
        points, normals = self._surface(count, rng)
        return points @ self.axes + self.origin, normals @ self.axes

    def moved(self, x: float, y: float, z: float) -> Self:
        """The part shifted."""
        return replace(self, origin=self.origin + np.array([x, y, z]))

    def scaled(self, factor: float) -> Self:
        """The part scaled about the world's origin."""
        return replace(self, outline=self.outline * factor, origin=self.origin * factor)

    def turned(self, axis: str, degrees: float, about: Point = (0, 0, 0)) -> Self:
        """The part turned anticlockwise around a line along `axis` through `about`."""
        first, second = (("xyz".index(axis) + step) % 3 for step in (1, 2))
        cos, sin, turn = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.eye(3)
        turn[np.ix_([first, second], [first, second])] = [[cos, sin], [-sin, cos]]
        return replace(self, origin=(self.origin - about) @ turn + about, axes=self.axes @ turn)

    def _local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes.T

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.diff(self.outline, axis=0, append=self.outline[:1])

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.hypot(*self._edges.T)

    @cached_property
    def _signed_area(self) -> float:
        return float(self.outline[:, 0] @ self._edges[:, 1] - self.outline[:, 1] @ self._edges[:, 0]) / 2

    def _outward(self, edge: np.ndarray) -> np.ndarray:
        side = np.sign(self._signed_area) * np.array([1, -1])
        return side * self._edges[edge, ::-1] / self._lengths[edge, None]

    def _encloses(self, u: np.ndarray, v: np.ndarray, near: np.ndarray | bool = True) -> np.ndarray:
        """Whether flat points are inside the outline: a ray from them crosses it an odd number of times."""
        low, high = self.outline.min(axis=0), self.outline.max(axis=0)
        inside = near & (u >= low[0]) & (u <= high[0]) & (v >= low[1]) & (v <= high[1])
        if inside.any():
            (start_u, start_v), (along_u, along_v) = self.outline.T, self._edges.T
            above = start_v > v[inside, None]
            left = (u[inside, None] - start_u) * along_v < (v[inside, None] - start_v) * along_u
            crossed = (above != np.roll(above, -1, axis=1)) & (left == (along_v > 0))
            inside[inside] = crossed.sum(axis=1) % 2 == 1
        return inside


def _weighted(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    totals = weights.cumsum()
    return totals.searchsorted(rng.random(count) * totals[-1], side="right")


@dataclass(frozen=True, eq=False)
class Prism(Part):
    """An outline in its own xy plane, `depth` thick along z and centred on that plane."""

    depth: float = 1.0

    @property
    def area(self) -> float:
        return float(self._lengths.sum() * self.depth + 2 * abs(self._signed_area))

    def reach(self, centre: np.ndarray) -> float:
        local = self._local(centre)
        return float(np.hypot(np.hypot(*(self.outline - local[:2]).T).max(), abs(local[2]) + self.depth / 2))

    def scaled(self, factor: float) -> Self:
        return replace(super().scaled(factor), depth=self.depth * factor)

    def _holds(self, local: np.ndarray) -> np.ndarray:
        return self._encloses(local[:, 0], local[:, 1], np.abs(local[:, 2]) <= self.depth / 2)

    def _surface(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        on_ends = rng.binomial(count, 2 * abs(self._signed_area) / self.area)
        flat = np.empty((0, 2))
        while len(flat) < on_ends:
            tried = rng.uniform(self.outline.min(axis=0), self.outline.max(axis=0), (2 * on_ends, 2))
            flat = np.concatenate([flat, tried[self._encloses(*tried.T)]])
        edge = _weighted(self._lengths, count - on_ends, rng)
        points, normals = np.empty((count, 3)), np.zeros((count, 3))
        normals[:on_ends, 2] = np.where(rng.random(on_ends) < 0.5, -1, 1)
        normals[on_ends:, :2] = self._outward(edge)
        points[:on_ends, :2] = flat[:on_ends]
        points[on_ends:, :2] = self.outline[edge] + rng.random((len(edge), 1)) * self._edges[edge]
        points[:, 2] = np.concatenate([normals[:on_ends, 2], rng.uniform(-1, 1, len(edge))]) * self.depth / 2
        return points, normals


@dataclass(frozen=True, eq=False)
class Lathe(Part):
    """An outline of (radius, height) pairs, spun around its own y axis."""

    @cached_property
    def _bands(self) -> np.ndarray:
        return np.pi * (2 * self.outline[:, 0] + self._edges[:, 0]) * self._lengths

    @property
    def area(self) -> float:
        return float(self._bands.sum())

    def reach(self, centre: np.ndarray) -> float:
        x, y, z = self._local(centre)
        return float(np.hypot(self.outline[:, 0] + np.hypot(x, z), self.outline[:, 1] - y).max())

    def _holds(self, local: np.ndarray) -> np.ndarray:
        return self._encloses(np.sqrt(local[:, 0] ** 2 + local[:, 2] ** 2), local[:, 1])

    def _surface(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        edge = _weighted(self._bands, count, rng)
        start = self.outline[edge, 0]
        end, share = start + self._edges[edge, 0], 1 - rng.random(count)
        # A band is wider where its radius is larger, so it is the squared radius that is uniform.
        radius = np.sqrt(start**2 + share * (end**2 - start**2))
        height = self.outline[edge, 1] + share * (start + end) / (start + radius) * self._edges[edge, 1]
        angle, (out, up) = rng.uniform(0, 2 * np.pi, count), self._outward(edge).T
        cos, sin = np.cos(angle), np.sin(angle)
        return np.column_stack([radius * cos, height, radius * sin]), np.column_stack([out * cos, up, out * sin])


def prism(outline: Outline, depth: float) -> Prism:
    """An outline in the xy plane, given a depth along z."""
    return Prism(np.array(outline, dtype=np.float64), depth=depth)


def box(width: float, height: float, depth: float, x: float = 0, y: float = 0, z: float = 0) -> Prism:
    """A box whose underside is centred at (x, y, z)."""
    half = width / 2
    return prism([(-half, 0), (half, 0), (half, height), (-half, height)], depth).moved(x, y, z)


def spun(profile: Outline) -> Lathe:
    """The solid around the y axis whose side follows (radius, height) pairs."""
    return Lathe(np.array([(0, profile[0][1]), *profile, (0, profile[-1][1])], dtype=np.float64))


def vessel(profile: Outline, wall: float, *, floor: bool = True) -> Lathe:
    """Like `spun` for a rising profile, but hollow and open at the top; without `floor`, a tube."""
    outer = np.array(profile, dtype=np.float64)
    inner = np.column_stack([np.maximum(outer[:, 0] - wall, outer[:, 0] / 2), outer[:, 1]])
    if not floor:
        return Lathe(np.concatenate([outer, inner[::-1]]))
    level = outer[0, 1] + wall
    bottom = (np.interp(level, inner[:, 1], inner[:, 0]), level)
    return spun([*outer, *inner[inner[:, 1] > level][::-1], bottom])


def rod(start: Point, end: Point, radius: float) -> Lathe:
    """A cylinder between two points."""
    along = np.subtract(end, start)
    length = float(np.linalg.norm(along))
    across = np.cross(along, np.eye(3)[np.abs(along).argmin()])
    axes = np.array([across, along, np.cross(across, along)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return replace(spun([(radius, 0), (radius, length)]), origin=np.array(start, dtype=np.float64), axes=axes)
