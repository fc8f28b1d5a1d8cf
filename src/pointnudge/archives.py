"""npz files, written whole and read without pickle."""

import zipfile
from pathlib import Path

import numpy as np

from pointnudge.errors import PointnudgeError
from pointnudge.files import replacing


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise PointnudgeError(f"{path}: no such file")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise PointnudgeError(f"{path}: not a readable npz file ({error})") from error
