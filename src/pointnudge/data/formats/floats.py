"""LiDAR sweeps as bare rows of little-endian float32, as KITTI and nuScenes store them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pointnudge.channels import INTENSITY, UNNAMED, XYZ, are_normals
from pointnudge.data import limits
from pointnudge.data.formats.columns import choose_columns
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

_WIDTHS = (3, 4, 5, 6)
_KITTI, _NUSCENES = 4, 5
_CHANNELS = {3: XYZ, _KITTI: (*XYZ, INTENSITY), _NUSCENES: (*XYZ, INTENSITY, UNNAMED)}
_SAMPLE = 1680  # values; a multiple of every period that is tried


def read_floats(path: Path, request: Request) -> Shape:
    """The file has no header, so the width of a row is the request's, its name's, or the one its values show."""
    size = path.stat().st_size
    width = request.row_width or (_NUSCENES if path.name.lower().endswith(".pcd.bin") else None)
    limits.check_count(size // (4 * (width or _KITTI)))
    values = np.fromfile(path, "<f4")
    notes: tuple[str, ...] = ()
    if width is None:
        width = _width(values)
        notes = (f"Read {path.suffix} files as rows of {width} floats; --row-width overrides that.",)
    if size % (4 * width):
        raise PointnudgeError(f"its {size:,} bytes are not whole rows of {width} float32; check --row-width")
    rows = values.reshape(-1, width)
    if not request.columns and request.labels is None:
        return Shape(rows, notes=notes, channels=_CHANNELS.get(width, ()))
    columns = choose_columns([""] * width, request, range(width))
    return replace(columns.shape(rows[:, columns.places]), notes=notes)


def _width(values: np.ndarray) -> int:
    sample = np.nan_to_num(values[:_SAMPLE], nan=0, posinf=0, neginf=0)
    fitting = [width for width in _WIDTHS if not len(values) % width]
    if fitting and (np.abs(sample) > 1e12).mean() < 0.01:  # other types of number read as enormous floats
        if 6 in fitting and are_normals(torch.from_numpy(sample.reshape(-1, 6)[:, 3:])):
            return 6
        period = max(range(1, 9), key=lambda period: _evidence(sample, period))
        if period in _WIDTHS:
            return period
        if period <= 2 and _KITTI in fitting and not (values[3::4] < 0).any():
            return _KITTI
        if period == 1 and fitting == [3]:
            return 3
    raise PointnudgeError("cannot tell how many float32 make a row, if it holds such rows: set --row-width")


def _evidence(values: np.ndarray, period: int) -> float:
    """How well a value's place in rows of that width predicts its sign, its size and whether it is whole.

    It is a log-likelihood ratio less a price per column, so a multiple of the true width gains nothing.
    """
    places, total = np.arange(len(values)) % period, -6.0 * period
    sizes = np.searchsorted(np.sort(np.abs(values)), np.abs(values))
    for trait in (values < 0, values % 1 == 0, sizes):
        if variance := trait.var():
            means = np.bincount(places, trait) / np.bincount(places)
            total -= len(values) / 2 * np.log((trait - means[places]).var() / variance + 0.05)
    return total
