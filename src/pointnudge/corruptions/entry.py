"""Corrupting batches of clouds, with their other channels and their labels."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pointnudge.channels import INTENSITY, NORMALS, UNNAMED, Channels, columns_of, following, named, with_channels
from pointnudge.clouds import Clouds, checked, unequal, valid_mask
from pointnudge.corruptions.base import Corruption
from pointnudge.corruptions.cloud import Cloud
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.randomness import identities
from pointnudge.task import IGNORED


@overload
def corrupt(points: Dataset, corruption: str | Corruption, severity: int | None = ..., **settings: Any) -> Dataset: ...  # type: ignore[overload-overlap]
@overload
def corrupt(points: Any, corruption: str | Corruption, severity: int | None = ..., **settings: Any) -> Clouds: ...
def corrupt(  # type: ignore[misc]
    points: Any,
    corruption: str | Corruption,
    severity: int | None = None,
    *,
    seed: int = 0,
    lengths: Any = None,
    channels: Sequence[str] | None = None,
    up: str | None = None,
) -> Clouds | Dataset:
    """Clouds under a natural corruption, which may change their sizes. A `Dataset` comes back as one, with its labels.

    Args:
        points: (B, N, C) with xyz first, `Clouds`, or a `Dataset`.
        corruption: a name from `pointnudge list corruptions`, such as "modelnet-c/jitter", or a `Corruption`.
        severity: from 1 to 5; by default 3.
        seed: a cloud's draws depend on this, the corruption and its own coordinates alone.
        lengths: each cloud's number of points, if they are padded.
        channels: the name of each column, where the values do not show which are normals.
        up: the vertical axis; by default z for "lidar/…" and y for the others.

    Example:
        >>> corrupt(torch.rand(2, 1024, 3), "modelnet-c/dropout_global", severity=5).points.shape
        torch.Size([2, 256, 3])
    """
    method = Corruption.parse(corruption)
    method = method if severity is None else method.changed(severity=severity)
    if not isinstance(points, Dataset):
        clouds = checked(*points) if isinstance(points, Clouds) else checked(points, lengths)
        return _corrupted(clouds, method, seed, channels, up or method.up)[0]
    data = points
    clouds, sources = _corrupted(
        checked(data.points, data.lengths), method, seed, channels or data.channels, up or data.up
    )
    labels = data.labels
    if labels is not None and labels.ndim == 2:
        labels = torch.where(sources < 0, IGNORED, labels.gather(1, sources.clamp(min=0))) * valid_mask(clouds)
    return replace(data, points=clouds.points, lengths=clouds.lengths, labels=labels)


def _corrupted(
    clouds: Clouds, method: Corruption, seed: int, channels: Sequence[str] | None, up: str
) -> tuple[Clouds, Tensor]:
    """The corrupted clouds, and the clean point whose label each point has (B, M), or −1."""
    if up not in tuple("xyz"):
        raise unknown("up axis", str(up), "xyz")
    points, mask = clouds.points.detach().cpu(), valid_mask(clouds).cpu()
    stream = [zlib.crc32(method.title().encode()), method.severity]
    made, sources = [], []
    for number, identity in enumerate(identities(clouds, seed).tolist()):
        clean = points[number, mask[number]]
        if not clean[:, :3].isfinite().all():
            raise PointnudgeError(f"cloud {number} has coordinates that are not finite, so it cannot be corrupted")
        names = named(clean, channels)
        cloud = method.apply(_as_cloud(clean, names, up), np.random.default_rng([identity, *stream]))
        if not isinstance(cloud, Cloud) or not len(cloud):
            raise PointnudgeError(f"the corruption {method.title()} must return a Cloud with at least one point")
        made.append(_as_points(cloud, clean, names))
        sources.append(torch.from_numpy(np.where(cloud.stray, -1, cloud.source)))
    lengths = unequal(torch.tensor([len(each) for each in made]))
    return Clouds(pad_sequence(made, True).to(clouds.points.device), lengths), pad_sequence(sources, True, -1)


def _intensity_column(channels: Channels) -> int | None:
    """Scans are stored as x, y, z and intensity, so a fourth column without a name is taken for it."""
    return channels.index(INTENSITY) if INTENSITY in channels else 3 if channels[3:4] == (UNNAMED,) else None


def _as_cloud(clean: Tensor, channels: Channels, up: str) -> Cloud:
    values = clean.double().numpy()
    normals, intensity = (
        None if columns is None else values[:, columns]
        for columns in (columns_of(channels, NORMALS), _intensity_column(channels))
    )
    return Cloud(values[:, :3], np.arange(len(clean)), np.zeros(len(clean), bool), "xyz".index(up), normals, intensity)


def _as_points(cloud: Cloud, clean: Tensor, channels: Channels) -> Tensor:
    xyz, source, known = torch.tensor(cloud.xyz, dtype=torch.float32), cloud.source.copy(), cloud.source >= 0
    if clean.shape[1] == 3:
        return xyz
    if not known.all():
        from scipy.spatial import KDTree

        source[~known] = KDTree(clean[:, :3].numpy()).query(cloud.xyz[~known])[1]
    follows = following(clean[None], channels)
    points = with_channels(xyz[None], clean[None], follows, torch.from_numpy(source)[None])[0].numpy()
    if cloud.normals is not None:
        points[known, columns_of(channels, NORMALS)] = cloud.normals[known]
    if cloud.intensity is not None:
        points[known, _intensity_column(channels)] = cloud.intensity[known]
    return torch.from_numpy(points)
