"""What a corruption is, and finding them by name."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from pointnudge.corruptions.cloud import Cloud
from pointnudge.errors import unknown
from pointnudge.specs import Method

SEVERITIES = (1, 2, 3, 4, 5)


class Corruption(Method):
    """A random change to one cloud, at a severity from 1 to 5. Its name is `family/kind`.

    Example:
        >>> class Lifted(Corruption):
        ...     def apply(self, cloud, random):
        ...         return cloud.moved(cloud.xyz + random.uniform(0, 0.1 * self.severity, 3))
    """

    kind = "corruption"
    package = "pointnudge.corruptions"
    up: ClassVar[str] = "y"  # the vertical axis of clouds that declare none
    approximate: ClassVar[bool] = False  # whether it stands in for a definition that needs more than the points

    severity: int = Field(3, ge=1, le=5, description="from 1, the mildest, to 5")

    @abstractmethod
    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        """The corrupted cloud. Every draw must come from `random`."""

    def at_severity(self, values: Sequence[float]) -> float:
        """The one of five `values` that belongs to this severity."""
        return values[self.severity - 1]

    @classmethod
    def about(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0]

    @classmethod
    def parse(cls, spec: str | Self) -> Self:
        """As for any SPEC. The benchmarks' names have underscores, and hyphens serve as well."""
        if isinstance(spec, str):
            name, colon, settings = spec.partition(":")
            spelt = {each.replace("_", "-"): each for each in cls.registered()}
            spec = spelt.get(name.replace("_", "-"), name) + colon + settings
        return super().parse(spec)


def families() -> dict[str, list[type[Corruption]]]:
    found: dict[str, list[type[Corruption]]] = {}
    for name, corruption in Corruption.registered().items():
        found.setdefault(name.partition("/")[0], []).append(corruption)
    return found


def family(name: str) -> list[type[Corruption]]:
    """The corruptions of "modelnet-c", "modelnet40-c" or "lidar"."""
    if name not in families():
        raise unknown("family of corruptions", name, families())
    return families()[name]
