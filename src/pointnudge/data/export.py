"""Writing a cloud for other programs to show."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from plyfile import PlyData, PlyElement
from torch import Tensor

from pointnudge.channels import NORMALS, columns_of, named
from pointnudge.errors import PointnudgeError
from pointnudge.files import replacing

# PLY has no booleans, halves or 64-bit integers.
_STORED_AS = {"b1": "u1", "f2": "f4", "i8": "i4", "u8": "u4"}


def write_ply(
    path: str | Path,
    points: ArrayLike | Tensor,
    *,
    frame: ArrayLike | Tensor | None = None,
    extra: Mapping[str, ArrayLike | Tensor] | None = None,
) -> None:
    """Write one cloud as a binary PLY with 8-byte coordinates, whole or not at all.

    Args:
        points: (N, C), without padding. Normals in channels 3 to 5 are written too.
        frame: one of `Dataset.frames`, to return the cloud to its file's own coordinates.
        extra: further columns by name, each (N,).
    """
    cloud = _array(points).astype(np.float64)
    matrix = np.eye(4) if frame is None else _array(frame)
    if cloud.ndim != 2 or cloud.shape[1] < 3 or matrix.shape != (4, 4):
        raise PointnudgeError(f"expected one (N, 3) cloud and a (4, 4) frame, got {cloud.shape} and {matrix.shape}")
    linear = matrix[:3, :3].T
    columns = dict(zip("xyz", (cloud[:, :3] @ linear + matrix[:3, 3]).T, strict=True))
    if columns_of(named(torch.from_numpy(cloud)), NORMALS):
        normals = cloud[:, 3:6] @ linear / np.linalg.norm(linear[0])
        columns.update(zip(NORMALS, normals.T.astype(np.float32), strict=True))
    for name, values in (extra or {}).items():
        column = _array(values)
        if name in columns or column.shape != (len(cloud),):
            raise PointnudgeError(f"column {name!r} needs a name of its own and {len(cloud):,} values")
        columns[name] = column.astype(_STORED_AS.get(column.dtype.str[1:], column.dtype))
        if column.dtype.kind in "iu" and (columns[name] != column).any():
            raise PointnudgeError(f"column {name!r} has integers beyond the 32 bits that PLY can hold")
    table = np.rec.fromarrays(list(columns.values()), dtype=[(k, v.dtype) for k, v in columns.items()])
    with replacing(path) as partial:
        PlyData([PlyElement.describe(table, "vertex")]).write(str(partial))


def _array(values: ArrayLike | Tensor) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
