"""The run folder: one file per step and shard, named by hashes of all that it depends on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pointnudge.archives import read_arrays, write_arrays
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.execution import Arrays
from pointnudge.files import write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Store:
    folder: Path

    def _path(self, shard: str, step: str) -> Path:
        return self.folder / "shards" / shard / f"{step}.npz"

    def has(self, shard: str, step: str) -> bool:
        return self._path(shard, step).is_file()

    def read(self, shard: str, step: str) -> Arrays:
        return read_arrays(self._path(shard, step))

    def write(self, shard: str, step: str, arrays: Arrays) -> None:
        write_arrays(self._path(shard, step), arrays)

    def record(self, provenance: dict[str, Any]) -> None:
        write_text(self.folder / "run.json", json.dumps({"format_version": FORMAT_VERSION, **provenance}, indent=1))


@contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """The store in `folder`, for this process alone. The lock ends with the process, however that ends."""
    if folder.is_file():
        raise PointnudgeError(f"{folder} is a file, and results need a folder")
    store, record = Store(folder), folder / "run.json"
    if not record.is_file() and (taken := [n for n in ("results.json", "report.html") if (folder / n).exists()]):
        raise PointnudgeError(f"{folder / taken[0]} is not from a run of pointnudge's: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise PointnudgeError(f"another run is using {folder}: wait for it, or choose another folder") from None
    with lock:
        if not record.is_file():
            store.record({})
        try:
            version = json.loads(record.read_bytes())["format_version"]
        except (ValueError, LookupError, TypeError):
            raise PointnudgeError(f"{record} is not from a run of pointnudge's: choose another folder") from None
        if version > FORMAT_VERSION:
            raise PointnudgeError(f"{folder} was written by a later pointnudge: upgrade to continue it")
        for leftover in folder.glob("shards/*/.partial-*"):
            leftover.unlink()
        yield store
