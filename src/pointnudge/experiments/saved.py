"""Reading a finished run's clouds back from its folder."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.failures import Attempt, Fate, Judged, seen_change, smallest_first
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Row
from pointnudge.experiments.store import Store
from pointnudge.result import Result

Steps = dict[str, str]  # a row's keys in the store: "clouds", "verdicts" and, since format 2, "before"


class SavedRun:
    """The clouds behind `results`, which are in the shards of `folder`."""

    def __init__(self, results: Results, folder: Path) -> None:
        self.results, self.folder, self._store = results, folder, Store(folder)
        try:
            hashes = json.loads((folder / "run.json").read_bytes()).get("hashes", {})
            self._shards: dict[str, list[str]] = {name: hashes[name]["shards"] for name in results.data}
            self._steps: dict[int, Steps] = {
                number: steps
                for name in results.data
                for number, steps in zip(self._rows(name), hashes[name]["rows"], strict=True)
            }
        except (OSError, ValueError, LookupError) as error:
            raise PointnudgeError(f"{folder} lacks the run.json that says where these results' clouds are") from error

    def __len__(self) -> int:
        return sum(len(data["identities"]) for data in self.results.data.values())

    def _rows(self, data: str) -> dict[int, Row]:
        return {number: row for number, row in enumerate(self.results.rows) if row["data"] == data}

    def _before(self, number: int, rows: dict[int, Row]) -> str | None:
        """The key of a row's verdicts on the clean clouds. Format 1 has it only if a row shows them."""
        same = ("none", rows[number]["target"], rows[number]["defense"])
        twins = [n for n, row in rows.items() if (row["attack"], row["target"], row["defense"]) == same]
        return self._steps[number].get("before") or (self._steps[twins[0]]["verdicts"] if len(twins) == 1 else None)

    def _judged(self, shard: str, rows: dict[int, Row], befores: dict[int, str | None]) -> dict[int, Judged]:
        clouds = cache(lambda step: Result.from_arrays(self._store.read(shard, step)))
        verdicts = cache(lambda step: torch.tensor(self._store.read(shard, step)["predictions"]))
        found = {}
        for number, row in rows.items():
            result = clouds(self._steps[number]["clouds"])
            always_right: Tensor | None = result.labels if row["rates"]["clean_accuracy"]["value"] == 1 else None
            before = always_right if befores[number] is None else verdicts(befores[number])
            found[number] = Judged(result, verdicts(self._steps[number]["verdicts"]), before)
        return found

    def attempts(self, numbers: range) -> Iterator[tuple[int, list[Attempt]]]:
        """Each of the clouds `numbers` with every row's attempt on it. Only one shard is held at a time."""
        first = 0
        for name, shards in self._shards.items():
            rows, start = self._rows(name), first
            befores = {number: self._before(number, rows) for number in rows}
            for shard in shards:
                if first >= numbers.stop:
                    return
                count = len(self._store.read(shard, self._steps[min(rows)]["verdicts"])["predictions"])
                wanted = range(max(first, numbers.start), min(first + count, numbers.stop))
                judged = self._judged(shard, rows, befores) if wanted else {}
                for cloud in wanted:
                    seen = {n: seen_change(row, cloud - start) for n, row in rows.items()}
                    yield cloud, [Attempt(n, each, cloud - first, seen[n]) for n, each in judged.items()]
                first += count

    def fates(self, numbers: range) -> Iterator[Fate]:
        """The clouds `numbers`, each with its smallest fooling attacks. Of an audit, only the worst case counts."""
        rows, audit = dict(enumerate(self.results.rows)), self.results.audit
        levels = [level["name"] for level in audit["levels"]] if audit else []
        counted = {n for n, row in rows.items() if not audit or row["attack"] == "none" or row.get("level") in levels}
        for number, attempts in self.attempts(numbers):
            yield Fate(number, smallest_first([each for each in attempts if each.row in counted], rows, levels))
