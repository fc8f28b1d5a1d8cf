"""The outcome of an audit or an experiment, and its file `results.json`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.audit_schema import Findings
from pointnudge.evaluation.migration import from_format_1
from pointnudge.evaluation.rows import Record, Row, flattened
from pointnudge.files import write_text
from pointnudge.metrics import Rate

FORMAT_VERSION = 2


@dataclass(repr=False)
class Results:
    """One row per combination of source, attack, budget, defence and target. See docs/results.md."""

    title: str
    rows: list[Row] = field(default_factory=list)
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    audit: Findings | None = None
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

    def table(self) -> list[Record]:
        """One flat record per row, as `pandas.DataFrame` takes them."""
        return [flattened(row) for row in self.rows]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | Path) -> None:
        write_text(path, json.dumps(self.as_json(), allow_nan=False))

    @classmethod
    def load(cls, path: str | Path) -> Results:
        """The results in a run folder, or in its `results.json`."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        try:
            content = json.loads(path.read_bytes())
            later = content["format_version"] > FORMAT_VERSION
            results = None if later else cls(**from_format_1(content) if content["format_version"] == 1 else content)
        except FileNotFoundError:
            raise PointnudgeError(f"{path} does not exist: a run writes it only when it has finished") from None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise PointnudgeError(f"{path}: not a results file of pointnudge's") from error
        if results is None:
            raise PointnudgeError(f"{path}: written by a later pointnudge; upgrade to read it")
        return results
