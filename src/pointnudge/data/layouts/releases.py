"""Public releases that come as arrays, known by their files' names, and what their protocols say."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pointnudge.data.classes import MODELNET40, SCANOBJECTNN, listed
from pointnudge.errors import PointnudgeError


class Release(NamedTuple):
    name: str
    files: str  # a pattern for its files' names; the group, if any, is the variant
    classes: tuple[str, ...] | None = None
    usual: str | None = None  # the variant that a folder of several gives
    normalised: bool = True  # whether its clouds are in the unit frame already
    cut: bool = False  # whether its protocol takes the first 1,024 of 2,048 points


MODELNET = Release("ModelNet", r"ply_data_(?:train|test|val)_?\d*\.h5", cut=True)
RELEASES = (
    MODELNET,
    Release(
        "ScanObjectNN",
        r"(?:training|test)_(objectdataset\w*)\.h5",
        SCANOBJECTNN,
        usual="objectdataset_augmentedrot_scale75",  # PB_T50_RS, on which most papers report
        normalised=False,
        cut=True,
    ),
    Release("ModelNet40-C", r"data_(original|[a-z_]+_[1-5])\.npy", MODELNET40, usual="original"),
    Release(
        "PointCloud-C",
        r"(clean|(?:scale|jitter|rotate|(?:dropout|add)_(?:global|local))_[0-4])\.h5",
        MODELNET40,
        usual="clean",
    ),
)


def release_of(path: Path) -> Release | None:
    return next((release for release in RELEASES if re.fullmatch(release.files, path.name)), None)


def one_variant(paths: Sequence[Path]) -> tuple[Sequence[Path], tuple[str, ...]]:
    """Of a release's versions of the same shapes, the files of the usual one; and a note that names it."""
    for release in RELEASES:
        found = {
            path: match[1] for path in paths if release.usual and (match := re.fullmatch(release.files, path.name))
        }
        if len(variants := set(found.values())) < 2:
            continue
        if release.usual not in variants:
            names = listed((path.name for path in found), 3)
            raise PointnudgeError(
                f"{paths[0].parent}: holds {len(variants)} variants of {release.name}; name one: {names}"
            )
        note = f"Of {len(variants)} variants of {release.name}, read {release.usual}; name a file for another."
        return [path for path, variant in found.items() if variant == release.usual], (note,)
    return paths, ()
