"""Random numbers that belong to a cloud, so that batch size, order and worker never change them."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.devices import sent


def identities(clouds: Clouds, seed: int = 0) -> Tensor:
    """A non-negative int64 per cloud, from `seed` and the cloud's coordinates."""
    xyz = (clouds.points[:, :, :3].detach().cpu() + 0.0).numpy()  # adding 0 turns −0 into 0
    digests = [
        hashlib.sha256(f"{seed}:".encode() + cloud[:size].tobytes()).digest()
        for cloud, size in zip(xyz, valid_mask(clouds).sum(1).tolist(), strict=True)
    ]
    return torch.tensor([int.from_bytes(digest[:8]) >> 1 for digest in digests])


def next_seeds(seeds: Tensor, count: int = 1) -> Tensor:
    """Other seeds that follow from `seeds` and `count` alone."""
    return (seeds * 6364136223846793005 + count) & (2**63 - 1)


class Draws:
    """One stream per cloud. Every method returns a tensor (B, *shape) on `device`."""

    def __init__(self, streams: Sequence[np.random.Generator], device: torch.device) -> None:
        self._streams, self._device = streams, device

    @classmethod
    def seeded(cls, seeds: Tensor, device: torch.device) -> Draws:
        return cls([np.random.default_rng(seed) for seed in seeds.tolist()], device)

    def __getitem__(self, rows: Tensor) -> Draws:
        """The same streams, not copies, for some of the clouds."""
        return Draws([self._streams[row] for row in rows.tolist()], self._device)

    def _each(self, draw: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        return sent(torch.from_numpy(np.stack([draw(stream) for stream in self._streams])), self._device)

    def uniform(self, *shape: int) -> Tensor:
        return self._each(lambda stream: stream.random(shape, np.float32))

    def normal(self, *shape: int) -> Tensor:
        return self._each(lambda stream: stream.standard_normal(shape, np.float32))

    def directions(self, *shape: int) -> Tensor:
        """Unit vectors (B, *shape, 3)."""
        return torch.nn.functional.normalize(self.normal(*shape, 3), dim=-1)

    def integers(self, below: int, *shape: int) -> Tensor:
        return self._each(lambda stream: stream.integers(below, size=shape))

    def distinct(self, below: int, count: int) -> Tensor:
        """`count` different integers, in random order."""
        return self._each(lambda stream: stream.permutation(below)[:count])
