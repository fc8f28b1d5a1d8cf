"""Turning whatever goes wrong while a file is read into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pointnudge.errors import PointnudgeError


class FileError(PointnudgeError):
    """An error that already names its file."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in every error of the block. Format libraries raise all kinds on a damaged file."""
    try:
        with np.errstate(all="ignore"):  # values that overflow are refused, not warned about
            yield
    except FileError:
        raise
    except PointnudgeError as error:
        raise FileError(f"{path}: {error}") from error
    except MemoryError as error:
        raise FileError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200] or type(error).__name__
        raise FileError(f"{path}: cannot be read: {cause}") from error
