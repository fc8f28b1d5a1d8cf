"""npz files, written whole and read without pickle."""

from pathlib import Path

import numpy as np

from pointnudge.errors import PointnudgeError
from pointnudge.files import replacing

Arrays = dict[str, np.ndarray]


def write_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path) -> Arrays:
    if not path.is_file():
        raise PointnudgeError(f"{path}: no such file")
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except Exception as error:  # damage can surface in zipfile, zlib or numpy's parser, each with its own errors
            raise PointnudgeError(f"{path}: not a readable npz file ({error})") from error
