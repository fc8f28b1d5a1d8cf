"""A run's stored work: one file per step and shard, named by hashes of all that it is known to depend on."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointnudge.archives import Arrays, read_arrays, write_arrays
from pointnudge.errors import PointnudgeError
from pointnudge.files import write_text
from pointnudge.hashing import fingerprint

FORMAT_VERSION = 2
RECORD = "run.json"

_SHARD_FILE = re.compile(r"[0-9a-f]{32}/(\.partial-)?[0-9a-f]{32}\.npz")


def _resized(clouds: np.ndarray, count: int) -> np.ndarray:
    """A copy of `clouds`, cut or padded to `count` points."""
    return np.pad(clouds[:, :count], ((0, 0), (0, max(count - clouds.shape[1], 0)), (0, 0)))


@dataclass(frozen=True)
class Store:
    folder: Path
    checked: set[Path] = field(default_factory=set)  # the files that this run wrote, or has reproduced

    def path(self, shard: str, step: str) -> Path:
        return self.folder / "shards" / shard / f"{step}.npz"

    def has(self, shard: str, step: str) -> bool:
        return self.path(shard, step).is_file()

    def read(self, shard: str, step: str) -> Arrays:
        arrays = read_arrays(self.path(shard, step))
        if "clean_file" not in arrays:
            return arrays
        clean = read_arrays(self.path(shard, str(arrays.pop("clean_file"))))["points"]
        changed = arrays.pop("changed_rows")
        points = _resized(clean, changed.shape[1])
        points[changed] = arrays.pop("changed_points")
        return arrays | {"ori_pc": clean, "test_pc": points}

    def write(self, shard: str, step: str, arrays: Arrays) -> None:
        """Clean clouds get one file for all steps, which keep only the points that differ: a scan has few."""
        if "ori_pc" in arrays:
            arrays = dict(arrays)
            clean, points = arrays.pop("ori_pc"), arrays.pop("test_pc")
            changed = (points != _resized(clean, points.shape[1])).any(2)
            name = self._write_clean(shard, clean)
            arrays |= {"clean_file": np.array(name), "changed_rows": changed, "changed_points": points[changed]}
        write_arrays(self.path(shard, step), arrays)
        self.checked.add(self.path(shard, step))

    def _write_clean(self, shard: str, clean: np.ndarray) -> str:
        path = self.path(shard, name := fingerprint(clean.shape, clean.tobytes()))
        if path not in self.checked:
            try:
                read_arrays(path)
            except PointnudgeError:  # missing or damaged
                write_arrays(path, {"points": clean})
            self.checked.add(path)
        return name

    def unchecked(self) -> list[Path]:
        """The files that earlier runs stored. Anything else under `shards/` is not ours."""
        found = self.folder.glob("shards/*/*.npz")
        return [each for each in found if _SHARD_FILE.fullmatch("/".join(each.parts[-2:])) and each not in self.checked]

    def record(self, provenance: dict[str, Any]) -> None:
        write_text(self.folder / RECORD, json.dumps({"format_version": FORMAT_VERSION, **provenance}, indent=1))

    def recorded(self) -> dict[str, Any] | None:
        """What `run.json` holds; None if it is missing, damaged or someone else's."""
        try:
            content = json.loads((self.folder / RECORD).read_bytes())
            ours = len(content) == 1 or "pointnudge" in content["versions"]
            return content if ours and isinstance(content["format_version"], int) else None
        except OSError, ValueError, LookupError, TypeError:
            return None
