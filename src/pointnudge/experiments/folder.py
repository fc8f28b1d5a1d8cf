"""Opening a run folder: locking it, and moving an earlier run's results out of the way, whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from pointnudge import progress
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.store import FORMAT_VERSION, RECORD, Store
from pointnudge.files import MANIFEST, own_outputs, recorded_outputs, write_output, write_text

RESULTS = "results.json"
_FIXED_NAMES = (RESULTS, "report.html")  # scripts look for these, so they are never numbered


@contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """The store in `folder`, for this process alone. The lock ends with the process, however that ends.

    The folder then holds no results, so a run that fails cannot pass off old ones as its own.
    """
    if folder.is_file():
        raise PointnudgeError(f"{folder} is a file, and results need a folder")
    store = Store(folder)
    _refuse_foreign(store)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".pointnudge.lock").acquire(blocking=False)
    except Timeout:
        raise PointnudgeError(f"another run is using {folder}: wait for it, or choose another folder") from None
    with lock:
        _remove(each for each in store.unchecked() if each.name.startswith(".partial-"))
        _make_way(store)
        write_text(folder / MANIFEST, "{}")
        store.record({})
        yield store


def mark_finished(store: Store, *, reusable: bool) -> None:
    """Record that the run is complete, and whether a later run may reuse its shards."""
    store.record((store.recorded() or {}) | {"finished": True, "reusable": reusable})


def set_aside(store: Store) -> Path:
    """Move the shards of earlier runs to a new `earlier-N` folder, and return it."""
    shards = store.unchecked()
    earlier = _kept(store.folder, shards)
    write_text(earlier / MANIFEST, "{}")
    _remove(shards)
    return earlier


def _refuse_foreign(store: Store) -> None:
    folder, record = store.folder, store.recorded()
    if record is not None and record["format_version"] > FORMAT_VERSION:
        raise PointnudgeError(f"{folder} was written by a later pointnudge: upgrade to continue it")
    ours = set(recorded_outputs(folder))
    if record is not None or (folder / MANIFEST).is_file():
        ours.add(RECORD)
    if record is not None and (record["format_version"] == 1 or record.get("finished")):
        ours.update(_FIXED_NAMES)
    for name in (RECORD, *_FIXED_NAMES):
        if name not in ours and os.path.lexists(folder / name):
            raise PointnudgeError(f"{folder / name} is not from a run of pointnudge's: choose another folder")


def _make_way(store: Store) -> None:
    folder, record = store.folder, store.recorded() or {}
    if record.get("format_version") == 1:
        _record_format_1(folder)
    outputs = {*own_outputs(folder), *(folder / name for name in _FIXED_NAMES if (folder / name).exists())}
    if not outputs and not record.get("finished"):
        return
    shards = store.unchecked()
    records = [folder / name for name in (RECORD, MANIFEST) if (folder / name).is_file()]
    earlier = _kept(folder, [*shards, *outputs, *records])
    if not record.get("reusable"):
        _remove(shards)
    _remove(outputs)
    progress.note(f"The earlier results in {folder} were moved to {earlier}.")


def _record_format_1(folder: Path) -> None:
    """Format 1 kept no list of its files. Its figures are the PDFs that matplotlib wrote without a date."""
    for path in list(folder.glob("figure-*.pdf")):
        if b"Matplotlib" in (content := path.read_bytes()) and b"/CreationDate" not in content:
            path.unlink()
            write_output(folder, path.name, content)


def _kept(folder: Path, files: Iterable[Path]) -> Path:
    """A new folder `earlier-N` with `files` in it. Hard links are safe, as we replace files and never edit them."""
    earlier = next(path for number in count(1) if not os.path.lexists(path := folder / f"earlier-{number}"))
    for file in files:
        target = earlier / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(file)
        except OSError:  # a file system without links
            shutil.copy2(file, target)
    return earlier


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink()
        if file.parent.parent.name == "shards" and file.suffix == ".npz":
            with suppress(OSError):  # until it is empty
                file.parent.rmdir()
