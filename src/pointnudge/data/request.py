"""The settings of `open_data` that layouts and file readers need."""

from dataclasses import dataclass

from pointnudge.data import limits
from pointnudge.errors import PointnudgeError, unknown

SPLITS = ("train", "val", "test")
FRAMES = ("file", "unit")
AXES = ("x", "y", "z")


@dataclass(frozen=True)
class Request:
    """See `open_data`. Where a setting is None, the layout's own convention holds."""

    split: str | None = None
    seed: int = 0
    points: int | None = None
    up: str | None = None
    area: int | None = None
    by_room: bool = False
    clean: bool = False
    frame: str | None = None
    columns: tuple[str, ...] = ()
    row_width: int | None = None
    labels: str | None = None
    ignore_label: tuple[str, ...] = ()
    at_once: bool = False  # all clouds will be read, so a size past the limit is refused before they are listed

    def __post_init__(self) -> None:
        for kind, value, known in (
            ("split", self.split, (*SPLITS, "all")),
            ("frame", self.frame, FRAMES),
            ("up axis", self.up, AXES),
        ):
            if value is not None and value not in known:
                raise unknown(kind, str(value), known)
        for name, least in (("points", 1), ("seed", 0), ("row_width", 3)):
            if (number := getattr(self, name)) is not None and number < least:
                raise PointnudgeError(f"{name} must be at least {least}, not {number}")
        limits.check_count(self.points or 0)
        if self.columns and not 3 <= len(self.columns) == len(set(self.columns)):
            raise PointnudgeError(
                f"columns must be three or more different names or numbers, x, y and z first, not {list(self.columns)}"
            )
