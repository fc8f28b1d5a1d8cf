"""Which of a file's named columns become channels: xyz, then normals, colours and intensity if present."""

import re
from collections.abc import Sequence

import numpy as np

from pointnudge.data.classes import listed
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError

UNITS = re.compile(r"\s*(\([^)]*\)|\[[^]]*\])")
XYZ, COLOURS = ("x", "y", "z"), ("red", "green", "blue")
_GROUPS = (XYZ, ("nx", "ny", "nz"), COLOURS, ("intensity",))
_ALIASES = {
    **{
        pattern.format(axis): axis
        for axis in XYZ
        for pattern in ("pos{}", "position{}", "point{}", "coord{}", "{}coord", "{}coordinate", "{}m", "{}mm")
    },
    **{f"normal{axis}": f"n{axis}" for axis in XYZ},
    **{f"points{index}": axis for index, axis in enumerate(XYZ)},
    **{name: colour for colour in COLOURS for name in (colour[0], f"diffuse{colour}")},
    **{"easting": "x", "northing": "y", "scalarintensity": "intensity", "reflectance": "intensity"},
}


def canonical(names: Sequence[str]) -> list[str]:
    """Column names without case, units or punctuation, and under their usual spelling."""
    bare = [re.sub("[^a-z0-9]", "", UNITS.sub("", name).lower()) for name in names]
    height = {} if "z" in bare else {"elevation": "z", "height": "z"}
    return [_ALIASES.get(name) or height.get(name, name) for name in bare]


def channels(names: Sequence[str]) -> dict[str, int]:
    """The position among `names` of each channel that is kept, in the order of the channels."""
    known = canonical(names)
    if any(known.count(axis) != 1 for axis in XYZ):
        raise PointnudgeError(f"expected one column each named x, y and z, found {listed(names) or 'none'}")
    return {name: known.index(name) for group in _GROUPS if set(group) <= set(known) for name in group}


def stacked(columns: dict[str, np.ndarray]) -> Shape:
    """A cloud from the columns of `channels`, no less precise than they are, with colours in 0 to 1."""
    points = np.stack(list(columns.values()), axis=1, dtype=np.result_type(np.float32, *columns.values()))
    if "red" in columns:
        first = list(columns).index("red")
        colours = points[:, first : first + 3]
        brightest = colours.max(initial=0, where=np.isfinite(colours))
        colours /= 65535 if brightest > 255 else 255 if brightest > 1 else 1
    return Shape(points, channels=tuple(columns))
