"""Display names for columns, models, attacks and defences."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pointnudge.evaluation.results import Results
from pointnudge.report.cells import text
from pointnudge.report.verdict import threat_title

_NAMES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
METHOD_COLUMNS = ("source", "attack", "defense", "target")
# A name, perhaps after `folder/file.py:`, and perhaps before `:key=value,key=value`.
_SPEC = re.compile(r"(?:[^=]*\.py:)?(?P<name>[^=]*?)(?::(?P<settings>[\w.-]+=.*))?", re.DOTALL)


def heading(column: str) -> str:
    return _NAMES["columns"].get(column, column.replace("_", " ").capitalize())


def meanings(measures: Iterable[str]) -> list[str]:
    """Sentences that define those of `measures` that need it."""
    return list(dict.fromkeys(_NAMES["meanings"][name] for name in measures if name in _NAMES["meanings"]))


def method_name(spec: str) -> str:
    """A SPEC, or several joined by +, for a reader: `sor:k=2+srs` is "SOR (k = 2) + SRS"."""
    names = []
    for part in re.split(r"(?<=\w)\+(?=[A-Za-z])", spec):
        if (found := _SPEC.fullmatch(part)) is None:
            return spec
        settings = (found["settings"] or "").replace("=", " = ").replace(",", ", ")
        names.append(_NAMES["methods"].get(found["name"], found["name"]) + (f" ({settings})" if settings else ""))
    return " + ".join(names)


class Names:
    """What one run's values are called. Its own labels come first, and two things never share a name."""

    def __init__(self, results: Results) -> None:
        self._labels: dict[str, str] = results.presentation.get("labels", {})
        specs = {row.get(column) for row in results.rows for column in METHOD_COLUMNS}
        boards = results.presentation.get("scoreboards", [])
        specs |= {name for board in boards for row in board["rows"] for name in row["names"]}
        self._uses = Counter(method_name(spec) for spec in specs if isinstance(spec, str))
        self._threats = {"noise": "Random noise", "clean": "No attack"}
        self._threats |= (
            {each["name"]: threat_title(each) for each in results.audit["threats"]} if results.audit else {}
        )

    def heading(self, column: str) -> str:
        return self._labels.get(column, heading(column))

    def method(self, spec: str) -> str:
        name = method_name(spec)
        return self._labels.get(spec, spec if self._uses[name] > 1 else name)

    def __call__(self, column: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:g}"  # a setting, so not rounded as a measure is
        if not isinstance(value, str) or not value:
            return text(None if value == "" else value)
        if column in METHOD_COLUMNS:
            return self.method(value)
        if column == "threat":
            return self._threats.get(value, value.capitalize())
        return self._labels.get(value, value.replace("=", " ") if column == "budget" else value)
