"""Reading the clouds of one stored array, with what other arrays add to them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from pointnudge.channels import CATEGORY, UNNAMED, XYZ, Channels
from pointnudge.data import limits, prepare
from pointnudge.data.errors import reading
from pointnudge.data.formats.columns import choose_columns, with_unit_colours
from pointnudge.data.formats.containers import Stored
from pointnudge.data.prepare import Shape
from pointnudge.data.source import Cloud, Reader
from pointnudge.errors import PointnudgeError


def channels_first(shape: tuple[int, ...]) -> bool:
    """Whether clouds of this shape can only be (channels, points)."""
    return 3 <= shape[-2] <= 16 and shape[-1] > limits.MAX_CHANNELS


def size_of(array: Stored) -> tuple[int, int, int]:
    """The number of clouds in an array, of points in each, and of their channels."""
    shape = array.shape
    if array.dtype.hasobject:
        raise PointnudgeError(
            f"{array.key!r} holds objects, which are never unpickled; "
            "pad the clouds to one size and store their sizes as 'lengths'"
        )
    size, width = shape[-2:] if len(shape) in (2, 3) else (0, 0)
    if width and channels_first(shape):
        size, width = width, size
    if array.dtype.kind not in "fiu" or not 3 <= width <= limits.MAX_CHANNELS:
        raise PointnudgeError(
            f"{array.key!r} is {array.dtype} of shape {shape}; expected numbers of shape (clouds, points, "
            f"channels) or (points, channels), with 3 to {limits.MAX_CHANNELS} channels"
        )
    count = shape[0] if len(shape) == 3 else 1
    limits.check_count(count, "clouds", limits.MAX_CLOUDS)
    limits.check_count(size)
    if not count * size:
        raise PointnudgeError("holds no points")
    array.check_size()
    return count, size, width


def with_category(shape: Shape, category: int) -> Shape:
    """`shape` with its kind of object as a last channel."""
    points = np.pad(shape.points, [(0, 0), (0, 1)], constant_values=category)
    return replace(shape, points=points, channels=(*prepare.channels_of(shape), CATEGORY))


@dataclass(frozen=True, eq=False)
class ArrayReader(Reader):
    """`labels` and `fields` have a row per point; `lengths`, `frames` and `categories` one per cloud."""

    array: Stored
    up: str = "y"
    cut: bool = False  # whether the first 1,024 points stand for a cloud
    prepared: bool = False  # whether the clouds are what a model gets, in any frame
    channels: Channels = ()
    fields: dict[Channels, Stored] = field(default_factory=dict)
    labels: Stored | None = None
    lengths: np.ndarray | None = None
    frames: np.ndarray | None = None
    categories: np.ndarray | None = None

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        clouds, *fields = (self._rows(each, rows) for each in (self.array, *self.fields.values()))
        labels = self._rows(self.labels, rows) if self.labels else repeat(None)
        for row in rows:
            with reading(self.array.path):
                cloud = self._framed(self._shape(row, next(clouds), list(map(next, fields)), next(labels)))
            yield cloud if self.frames is None else replace(cloud, frame=self.frames[row] @ cloud.frame)

    def _rows(self, array: Stored, rows: list[int]) -> Iterator[np.ndarray]:
        yield from array.rows(rows) if len(self.array.shape) == 3 else [array.whole()]

    def _shape(self, row: int, points: np.ndarray, fields: list[np.ndarray], labels: np.ndarray | None) -> Shape:
        request, shape = self.request, Shape(points, channels=self.channels)
        if channels_first(points.shape):
            shape = replace(shape, points=points.T).noting("The array has channels before points, and was transposed.")
        width = shape.points.shape[1]
        if request.columns or (request.labels or "").isdecimal():
            by_number = replace(request, labels=request.labels if (request.labels or "").isdecimal() else None)
            columns = choose_columns([""] * width, by_number, range(width))
            shape = columns.shape(shape.points[:, columns.places]).noting(*shape.notes)
        if fields:
            own = shape.channels or XYZ + (UNNAMED,) * (shape.points.shape[1] - 3)
            parts = [shape.points, *(each.reshape(len(shape.points), -1) for each in fields)]
            points = np.hstack(parts, dtype=np.result_type(np.float32, shape.points))
            shape = with_unit_colours(replace(shape, points=points, channels=sum(self.fields, own)))
        shape = shape if labels is None else replace(shape, labels=labels.ravel())
        shape = shape if self.lengths is None else shape.rows(slice(self.lengths[row]))
        count = request.points or (prepare.DEFAULT_POINTS if self.cut else None)
        shape = prepare.sampled(shape, f"{self.array.path.name}[{row}]", count, request.seed, self.cut)
        return shape if self.categories is None else with_category(shape, self.categories[row])

    def _framed(self, shape: Shape) -> Cloud:
        frame, up = None if self.prepared else self.request.frame, self.request.up or self.up
        is_shape = frame is None and shape.labels is None
        if is_shape and not self.prepared and prepare.far_origin(shape.points) is not None:
            frame, shape = "unit", shape.noting("Coordinates too large for float32 were put in the unit sphere.")
        if frame == "unit":
            return prepare.in_unit_frame(shape, up)
        if is_shape and self.request.up and self.request.frame != "file":
            return prepare.upright(shape, up)
        return prepare.in_file_frame(shape, up)
