"""Recognising what pointnudge itself wrote, so that it is not read back as more data."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from pointnudge.files import MANIFEST, recorded_outputs

_RUN_FILES = re.compile(r"shards|earlier-\d+|run\.json|results\.json|report\.html|figure-\d+\.pdf")
_SIGNS = {
    ".ply": re.compile(rb"(?s)property double z\n.{0,400}property \w+ shift\n"),
    ".csv": re.compile(rb"\A\xef\xbb\xbf(?=.*\bsource,)(?=.*\bknowledge,)"),
}


def is_run_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or ((folder / "run.json").is_file() and (folder / ".lock").is_file())


def without_run_files(folder: Path, paths: list[Path]) -> list[Path]:
    """The `paths` in `folder` that an audit or a run did not write there."""
    if not is_run_folder(folder):
        return paths
    recorded = {Path(name).parts[0] for name in recorded_outputs(folder)}
    return [path for path in paths if path.name not in recorded and not _RUN_FILES.fullmatch(path.name)]


def _is_export(path: Path) -> bool:
    """Whether a file is an attack's result, one of its clouds, or a table of results."""
    try:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {"format_version.npy", "ori_pc.npy"} <= set(archive.namelist())
        if (sign := _SIGNS.get(path.suffix.lower())) is None:
            return False
        with path.open("rb") as stream:
            return bool(sign.search(stream.read(1024)))
    except OSError, zipfile.BadZipFile:
        return False  # its reader will say what is wrong with it


def without_exports(paths: Iterable[Path]) -> tuple[list[Path], tuple[str, ...]]:
    """`paths` less our exports, and a note on those. Where there is nothing else, they are the data."""
    ours = {path: _is_export(path) for path in paths}
    if all(ours.values()) or not any(ours.values()):
        return list(ours), ()
    names = [path.name for path, is_ours in ours.items() if is_ours]
    note = f"Skipped {len(names):,} of pointnudge's own outputs, such as {names[0]!r}; name one to read it."
    return [path for path, is_ours in ours.items() if not is_ours], (note,)
