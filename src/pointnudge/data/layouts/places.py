"""What the folders above a file, its name and list files say of its class and its split."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pointnudge.data.classes import CLASS_SETS, listed, plain
from pointnudge.data.layouts.listing import read_list, split_named

# Folders named for what their files are, or for when and where they were taken.
_NO_CLASS = re.compile(
    r"data|files|raw|processed|points?|(point)?clouds?|scans?|lidar\w*|velodyne\w*|mesh(es)?|models|samples|sweeps"
    r"|labels?|annotations|inputs?|outputs?|ply|pcd|la[sz]|xyz|npy|h5"
    r"|(seq|sequence|scene|scan|area|room|day|run|session|drive|batch|frame|site|split|fold|tile)\d.*|20[0-3]\d[01]\d\d\d.*"
)
_SENSOR = re.compile("(?i)velodyne|lidar")  # the folder above such a one is a recording
_KNOWN_CLASSES = {plain(name) for names in CLASS_SETS.values() for name in names}


class Place(NamedTuple):
    split: str | None
    folders: tuple[str, ...]  # the others above the file


def split_lists(folder: Path, files: Sequence[Path]) -> dict[Path, set[str]]:
    """List files such as train.txt at the top of `folder`, with the files that they name: by name or by path."""
    names = {key for path in files for key in _keys(path.relative_to(folder))}
    lists = {}
    for path in files:
        if path.parent == folder and path.suffix.lower() == ".txt" and split_named(path.stem):
            with path.open(errors="replace") as stream:
                first = stream.readline(4096).lstrip("\ufeff").strip()
            if first and _listed_key(first) in names:
                lists[path] = set(map(_listed_key, read_list(path)))
    return lists


def _keys(path: Path) -> set[str]:
    return {path.name, path.stem, path.as_posix(), path.with_suffix("").as_posix()}


def _listed_key(line: str) -> str:
    return PureWindowsPath(re.sub(r"[\s,]+\d+$", "", line)).as_posix()  # without a label after the name


def places_of(folder: Path, files: Sequence[Path], lists: dict[Path, set[str]]) -> dict[Path, Place]:
    """Each file's split, from a level of folders, else from `lists`, else from the files' names."""
    above = {path: path.relative_to(folder).parts[:-1] for path in files}
    for level in range(max(map(len, above.values()), default=0)):
        names = {folders[level] for folders in above.values() if len(folders) > level}
        splits = {name: split for name in names if (split := split_named(name))}
        # A lone "train" among other names is a class, as it is in ShapeNet.
        plainly = {split for name, split in splits.items() if name.isalpha()}
        if len(plainly) > 1 or (len(splits) == len(names) and (plainly or len(set(splits.values())) > 1)):
            return {
                path: Place(splits.get("".join(folders[level : level + 1])), folders[:level] + folders[level + 1 :])
                for path, folders in above.items()
            }
    if lists:
        keys = {path: _keys(path.relative_to(folder)) for path in files}
        named = {path: split_named(each.stem) for each, its in lists.items() for path in files if keys[path] & its}
    else:
        named = {path: split_named(path.stem) for path in files}
        named = named if None not in named.values() and len(set(named.values())) > 1 else {}
    return {path: Place(named.get(path), folders) for path, folders in above.items()}


def class_level(places: Collection[Place]) -> tuple[int | None, tuple[str, ...]]:
    """Which of the folders above each file names its class, if one does; and a note if they do not."""
    depth = 0  # unpacking an archive often wraps the class folders in more
    while all(len(each.folders) > depth + 1 for each in places) and len({each.folders[depth] for each in places}) == 1:
        depth += 1
    names = sorted({each.folders[depth] for each in places if each.folders})
    bare = set(map(plain, names))
    if not names:
        return None, ()
    recorded = all(any(map(_SENSOR.match, each.folders[depth + 1 :])) for each in places)
    plausible = len(names) > 1 and sum(map(bool, map(_NO_CLASS.fullmatch, bare))) <= len(bare) / 2
    if bare <= _KNOWN_CLASSES or (plausible and not recorded):
        return depth, ()
    return None, (f"The folder names {listed(names, 3)} do not look like classes, so they give no labels.",)
