"""Named arrays in h5, npz and npy files, never unpickled and not read until asked for."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import EllipsisType
from typing import IO

import numpy as np

from pointnudge.data import limits
from pointnudge.errors import PointnudgeError

HDF5 = (".h5", ".hdf5")
CONTAINERS = (*HDF5, ".npz", ".npy")
_SLAB_BYTES = 16 * 2**20
_GAP_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Stored:
    """One array of a file, known by its header alone."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    is_hollow: bool = False  # whether the file declares more of it than was ever written

    def check_size(self) -> None:
        """Refuse an array past the limit at once, unless it is really there and can be read in parts."""
        if self.is_hollow or self.path.suffix.lower() == ".npz":
            self._check(self.shape)

    def whole(self) -> np.ndarray:
        """All of the array."""
        self._check(self.shape)
        return self._slice(...)

    def rows(self, rows: list[int]) -> Iterator[np.ndarray]:
        """The array's entries at ascending `rows`. Neighbours are read together, as they are packed so."""
        self._check(self.shape[1:])
        offsets = np.array(rows) * self.dtype.itemsize * math.prod(self.shape[1:])
        apart = (np.diff(offsets // _SLAB_BYTES) > 0) | (np.diff(offsets) > _GAP_BYTES)
        for group in np.split(np.array(rows), np.flatnonzero(apart) + 1):
            slab = self._slice(slice(group[0], group[-1] + 1))
            yield from (slab[row - group[0]] for row in group)

    def _check(self, shape: tuple[int, ...]) -> None:
        if self.dtype.hasobject and self.path.suffix.lower() not in HDF5:
            raise PointnudgeError(f"{self.key!r} holds objects, which are never unpickled")
        limits.check_bytes(self.dtype.itemsize * math.prod(shape), f"{self.key!r}, unpacked,")

    def _slice(self, part: slice | EllipsisType) -> np.ndarray:
        if self.path.suffix.lower() == ".npy":
            return np.load(self.path) if part is ... else np.array(np.load(self.path, mmap_mode="r")[part])
        if self.path.suffix.lower() == ".npz":
            self._check(self.shape)
            return _unpacked(self)[part]
        import h5py

        with h5py.File(self.path, "r") as file:
            array = file[self.key]
            limits.check_bytes(self.dtype.itemsize * math.prod(array.chunks or ()), "one chunk, unpacked,")
            return np.asarray(array[part])


@lru_cache(maxsize=5)
def _unpacked(array: Stored) -> np.ndarray:
    """An npz member can only be read whole, so the latest points, fields and labels are kept."""
    with np.load(array.path, allow_pickle=False) as archive:
        return archive[array.key]


def contents(path: Path) -> dict[str, Stored]:
    """The arrays of a file by name. That of an npy file is called "points"."""
    if path.suffix.lower() in HDF5:
        import h5py

        with h5py.File(path, "r") as file:
            arrays = {key: array for key, array in file.items() if isinstance(array, h5py.Dataset)}
            written = {
                key: each.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED for key, each in arrays.items()
            }
            return {
                key: Stored(path, key, each.shape or (), each.dtype, not written[key]) for key, each in arrays.items()
            }
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            shape, dtype = _header(stream)
        return {"points": Stored(path, "points", shape, dtype, path.stat().st_size < dtype.itemsize * math.prod(shape))}
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        return {key: Stored(path, key, *_header(archive.open(f"{key}.npy"))) for key in keys}


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype
