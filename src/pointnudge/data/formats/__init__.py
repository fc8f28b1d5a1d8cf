"""Readers of files that hold one shape, by extension."""

from pathlib import Path

import numpy as np

from pointnudge.data.prepare import Shape

UP_AXES = {".txt": "y"}


def read_shape(path: Path) -> Shape:
    """The points of one file, in its own coordinates."""
    return Shape(np.loadtxt(path, delimiter=",", ndmin=2))
