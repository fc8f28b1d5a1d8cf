"""Sizes past which input is refused before any memory is spent on it."""

import math

from pointnudge.errors import PointnudgeError

MAX_POINTS = 100_000_000
"""Points, or faces, in one file of a single shape or in one cloud of an array."""

MAX_CLOUDS = 10_000_000
"""Clouds in one array, or generated."""

MAX_CHANNELS = 64
"""Channels of a point, xyz included."""

MAX_LINE = 2**16
"""Characters in a line of text, and in a header."""

MAX_BYTES = 8 * 2**30
"""Bytes of one single-shape file, of whatever is unpacked in one piece, and of one `Dataset`."""


def check_count(count: int, what: str = "points", most: int = MAX_POINTS) -> None:
    """Refuse a declared number of things that is negative or past the limit."""
    if count < 0:
        raise PointnudgeError(f"declares {count:,} {what}")
    if count > most:
        raise PointnudgeError(f"{count:,} {what} are over the limit of {most:,}")


def check_bytes(size: int, what: str, hint: str = "") -> None:
    """Refuse `what` if its size is past the limit."""
    if size > MAX_BYTES:
        raise PointnudgeError(f"{what} takes {size / 2**30:,.1f} GiB, over the limit of {MAX_BYTES // 2**30} GiB{hint}")


def check_batch(shape: tuple[int, ...]) -> None:
    """Refuse to hold float32 clouds of this shape at once if they are past the limit."""
    check_bytes(4 * math.prod(shape), f"a batch of shape {shape}", "; set a limit, or fewer points")
