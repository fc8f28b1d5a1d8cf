"""One cloud as a reader yields it, and many as one array."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from pointnudge.channels import UNNAMED, XYZ, Channels


@dataclass(frozen=True)
class Cloud:
    """One finished cloud: (N, C) points and, for segmentation, (N,) labels. The rest is as in `Dataset`."""

    points: np.ndarray
    labels: np.ndarray | None = None
    frame: np.ndarray = field(default_factory=lambda: np.eye(4))
    notes: tuple[str, ...] = ()
    channels: Channels = ()
    up: str | None = None  # None leaves it to the source
    digest: str = ""


def stacked(clouds: list[Cloud]) -> tuple[np.ndarray, Channels]:
    """The clouds padded into one array in which channels of the same name share a column; and those names."""

    @cache
    def keys(names: Channels, width: int) -> list[tuple[str, int]]:
        names = names or XYZ + (UNNAMED,) * (width - 3)
        return [(name, names[:at].count(name)) for at, name in enumerate(names)]

    own = [keys(cloud.channels, cloud.points.shape[1]) for cloud in clouds]
    shared = list(dict.fromkeys(key for each in sorted(own, key=len, reverse=True) or [keys((), 3)] for key in each))
    points = np.zeros((len(clouds), max((len(each.points) for each in clouds), default=0), len(shared)), np.float32)
    for padded, cloud, columns in zip(points, clouds, own, strict=True):
        padded[: len(cloud.points), slice(None) if columns == shared else [*map(shared.index, columns)]] = cloud.points
    return points, tuple(name for name, _ in shared) if any(cloud.channels for cloud in clouds) else ()
