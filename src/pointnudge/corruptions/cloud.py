"""One cloud while it is corrupted. It remembers where each point came from, so channels and labels can follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

_STEP = 1e-4  # of the cloud's extent: how far apart a warp is sampled to turn the normals


@dataclass(frozen=True)
class Cloud:
    """A corruption reads `xyz`, and returns what the methods below make of the cloud."""

    xyz: np.ndarray  # float64 (N, 3)
    source: np.ndarray  # (N,): the clean point whose other channels each point has; −1 for the nearest
    stray: np.ndarray  # (N,): whether a point lies on no surface, and so has no label
    up: int  # the vertical axis
    normals: np.ndarray | None = None
    intensity: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.xyz)

    def moved(self, xyz: np.ndarray, stray: np.ndarray | bool = False) -> Cloud:
        """The same points at `xyz`. Those marked `stray` have left their surface."""
        return replace(self, xyz=xyz, stray=self.stray | stray)

    def kept(self, rows: np.ndarray) -> Cloud:
        """The points at `rows`: a mask, or indices in any order and with repeats."""
        normals, intensity = (None if each is None else each[rows] for each in (self.normals, self.intensity))
        return Cloud(self.xyz[rows], self.source[rows], self.stray[rows], self.up, normals, intensity)

    def added(self, xyz: np.ndarray, near: np.ndarray | None = None) -> Cloud:
        """With more points at the end. They sample the surface at the rows `near`; without that, they are stray."""
        rows = np.zeros(len(xyz), int) if near is None else near
        longer = self.kept(np.concatenate([np.arange(len(self)), rows]))
        longer.xyz[len(self) :] = xyz
        if near is None:
            longer.source[len(self) :], longer.stray[len(self) :] = -1, True
        return longer

    def warped(self, warp: Callable[[np.ndarray], np.ndarray]) -> Cloud:
        """Under a smooth map from points (M, 3) to points. Normals stay normal to the warped surface."""
        xyz = warp(self.xyz)
        if self.normals is None:
            return self.moved(xyz)
        step = _STEP * (np.ptp(self.xyz, axis=0).max() or 1.0)
        along = np.stack([warp(self.xyz + step * axis) - xyz for axis in np.eye(3)], 1)
        cofactors = np.cross(np.roll(along, -1, 1), np.roll(along, -2, 1))
        return replace(self, xyz=xyz, normals=directions(np.einsum("ni,nij->nj", self.normals, cofactors)))

    def transformed(self, matrix: np.ndarray) -> Cloud:
        """With rows of xyz multiplied by `matrix`."""
        return self.warped(lambda xyz: xyz @ matrix)

    def nearest(self, row: int, count: int) -> np.ndarray:
        """The rows of the `count` points nearest to one of them."""
        distances = np.square(self.xyz - self.xyz[row]).sum(1)
        return np.argpartition(distances, min(count, len(self) - 1))[:count]

    def without(self, rows: np.ndarray) -> Cloud:
        return self.kept(np.delete(np.arange(len(self)), rows))


def directions(vectors: np.ndarray) -> np.ndarray:
    """`vectors` (N, 3) at unit length. Zeros stay zeros."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
