"""The outcome of an audit or an experiment, and its file `results.json`."""

import json
import platform
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pointnudge import __version__
from pointnudge.core.rates import Rate
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.running import complete
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import Study
from pointnudge.experiments.summary import summarise
from pointnudge.files import write_text

Record = dict[str, Any]

FORMAT_VERSION = 1
_NESTED = ("rates", "means", "per_cloud", "examples", "paper")


@dataclass(repr=False)
class Results:
    """One row per combination of source, attack, budget, defence and target. See docs/results.md."""

    title: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    audit: dict[str, Any] | None = None
    presentation: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def __repr__(self) -> str:
        headline = f", robust accuracy {self.robust_accuracy}" if self.audit else ""
        return f"Results({self.title!r}, {len(self.rows)} rows{headline})"

    @property
    def robust_accuracy(self) -> Rate:
        """An audit's headline: the accuracy when each cloud gets the worst of all attacks."""
        if self.audit is None:
            raise PointnudgeError("only an audit has a robust accuracy")
        return Rate(**self.audit["robust_accuracy"])

    def table(self) -> list[dict[str, Any]]:
        """One flat record per row, as `pandas.DataFrame` takes them."""
        records = []
        for row in self.rows:
            record = {key: value for key, value in row.items() if key not in _NESTED}
            for name, rate in row["rates"].items():
                record |= {name: rate["value"]} | {f"{name}_{end}": rate[end] for end in ("low", "high", "total")}
            records.append(record | row["means"] | {f"paper_{k}": v for k, v in row.get("paper", {}).items()})
        return records

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | Path) -> None:
        write_text(path, json.dumps(self.as_json(), allow_nan=False))

    @classmethod
    def load(cls, path: str | Path) -> "Results":
        """The results in a run folder, or in its `results.json`."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        try:
            content = json.loads(path.read_bytes())
            later = content["format_version"] > FORMAT_VERSION
            results = None if later else cls(**content)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise PointnudgeError(f"{path}: not a results file of pointnudge's") from error
        if results is None:
            raise PointnudgeError(f"{path}: written by a later pointnudge; upgrade to read it")
        return results


def chosen(records: Iterable[Record], where: Record) -> list[Record]:
    """The records whose columns have the values in `where`, or one of them where that is a list."""

    def fits(value: Any, wanted: Any) -> bool:
        return value in wanted if isinstance(wanted, list) else value == wanted

    return [record for record in records if all(fits(record.get(key), each) for key, each in where.items())]


def collect(title: str, studies: list[Study], store: Store, scheduler: str | None) -> Results:
    """Run what `store` lacks of `studies`, and summarise them all."""
    results = Results(title)
    results.provenance = {
        "seed": studies[0].seed,
        "versions": {"pointnudge": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "numpy", "numba")},
        "models": {study.name: study.model_hashes for study in studies},
    }
    store.record(results.provenance)
    keys, seconds = {}, []
    for study in studies:
        shards = complete(study, store, scheduler)
        results.data[study.name], rows, times = summarise(study, store, shards)
        results.rows += rows
        results.notes += results.data[study.name].pop("notes") + [note for row in rows for note in row.pop("notes")]
        steps = [{"clouds": study.key(row.verdicts.craft), "verdicts": study.key(row.verdicts)} for row in study.rows]
        keys[study.name] = {"shards": shards.keys, "rows": steps}
        seconds += times
    results.notes = list(dict.fromkeys(results.notes))
    store.record(results.provenance | {"hashes": keys, "attack_seconds": seconds})
    return results
