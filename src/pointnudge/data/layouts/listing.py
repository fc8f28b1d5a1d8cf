"""What all layouts share: folder contents, list files and the choice of a split."""

import os
import re
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from pointnudge.data.errors import reading
from pointnudge.data.formats.lines import numbered
from pointnudge.data.layouts.outputs import is_run_folder, without_run_files
from pointnudge.data.request import SPLITS as SPLITS
from pointnudge.errors import PointnudgeError


def children(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without what operating systems, archivers and our own runs leave there."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 - names sort several times faster than paths
        paths = [folder / name for name in names if not name.startswith((".", "__MACOSX"))]
        paths = without_run_files(folder, paths)
        return [path for path in paths if not (path.is_dir() and is_run_folder(path) and not children(path))]
    except OSError as error:
        raise PointnudgeError(f"{folder}: {error.strerror}") from error


def read_list(path: Path) -> tuple[str, ...]:
    """The lines of a list file that are not blank."""
    with reading(path):
        return tuple(text.strip() for _, text in numbered(path))


def listed_files(path: Path) -> list[Path]:
    """The files beside a list that it names. The releases put them under a folder that may not exist."""
    if not (names := read_list(path)):
        raise PointnudgeError(f"{path}: lists no files")
    return [path.with_name(PureWindowsPath(name).name) for name in names]


def split_named(name: str) -> str | None:
    """The split that a word of `name` stands for, as in "ply_data_test0" or "Training"."""
    words = re.findall("[a-z]+", name.lower())
    found = re.search(r"\b(?:(train|test)(?:ing)?|(val)(?:id|idation)?)\b", " ".join(words))
    return found and (found[1] or found[2])


def choose_splits(
    present: Collection[str | None], wanted: str | None
) -> tuple[Collection[str | None], tuple[str, ...]]:
    """Which of the `present` splits to read, and notes on that. None stands for clouds in no split."""
    named = [split for split in SPLITS if split in present]
    if wanted == "all" or not (named or wanted):
        return present, ()
    if not named:
        return present, (f"The data has no splits, so all of it stands in for the {wanted} split.",)
    if (wanted or "test") in named:
        stray = ("Files that belong to no split were left out.",) if None in present else ()
        return [wanted or "test"], stray
    if wanted:
        raise PointnudgeError(f"the data has no {wanted} split, only {' and '.join(named)}")
    return named[-1:], (f"The data has no test split, so its {named[-1]} split is used.",)
