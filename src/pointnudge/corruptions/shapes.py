"""What the ModelNet benchmarks share: they are defined for 1,024 points in the unit sphere."""

from abc import abstractmethod

import numpy as np

from pointnudge.corruptions.base import Corruption
from pointnudge.corruptions.cloud import Cloud

_DEFINED_FOR = 1024  # points


class ShapeCorruption(Corruption):
    """Any other cloud is fitted into the unit sphere, corrupted there, and put back in its own units and place."""

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        centre, radius = _sphere(cloud.xyz)
        # A benchmark's cloud is part of a larger one that was fitted, so it is a little off. It stays as it is.
        if np.linalg.norm(centre) < 0.1 and 0.85 < np.linalg.norm(cloud.xyz, axis=1).max() < 1.01:
            return self.apply_in_unit_sphere(cloud, random)
        changed = self.apply_in_unit_sphere(cloud.moved((cloud.xyz - centre) / radius), random)
        return changed.moved(changed.xyz * radius + centre)

    @abstractmethod
    def apply_in_unit_sphere(self, cloud: Cloud, random: np.random.Generator) -> Cloud: ...


def _sphere(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    centre = xyz.mean(0)
    return centre, float(np.linalg.norm(xyz - centre, axis=1).max()) or 1.0


def in_unit_sphere(cloud: Cloud) -> Cloud:
    centre, radius = _sphere(cloud.xyz)
    return cloud.moved((cloud.xyz - centre) / radius)


def in_unit_box(cloud: Cloud) -> Cloud:
    """With its bounding box centred, and that box's longest side from −1 to 1."""
    low, high = cloud.xyz.min(0), cloud.xyz.max(0)
    return cloud.moved((2 * cloud.xyz - low - high) / ((high - low).max() or 1.0))


def share_of(cloud: Cloud, count: float) -> int:
    """As large a share of `cloud` as `count` is of 1,024 points."""
    return round(count * len(cloud) / _DEFINED_FOR)


def rotation(axes: str, angles: np.ndarray) -> np.ndarray:
    """The product of the rotations about `axes`, from left to right, such as RzRyRx for "ZYX"."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler(axes, angles).as_matrix()
