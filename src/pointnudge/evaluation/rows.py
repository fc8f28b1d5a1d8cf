"""The one schema of a result row, for storing, comparing and showing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from pointnudge.budget import LIMITS
from pointnudge.result import COSTS, DISTORTIONS, OPTIONAL

_RATES = ("accuracy", "flip_rate", "t_rans", "target_hit")
RATES = ("clean_accuracy", *_RATES, *(f"noise_{name}" for name in _RATES))
MEANS = (*DISTORTIONS, *COSTS, "loss")  # over the clouds
MEASURES = (*RATES, *MEANS, *OPTIONAL, "median_queries", "miou", "instance_miou")


class StoredRate(TypedDict):
    """The fields of `Rate`."""

    count: int
    total: int
    of: str
    value: float | None
    low: float
    high: float


class PerCloud(TypedDict):
    right: list[int]  # 0 or 1; for a segmenter, how many points
    of: list[int] | None  # for a segmenter, how many points count
    prediction: list[int] | None  # for a classifier


class Setup(TypedDict):
    """What was run. Beside these, a row has a column for each limit of its budget and each swept setting."""

    grid: NotRequired[str]  # in an experiment
    threat: NotRequired[str]  # in an audit: a threat's name, "clean" or "noise"
    level: NotRequired[str]  # in an audit
    kind: NotRequired[str]  # in an audit: shared by the threats that have the same budgets
    source: str  # the model that was attacked
    attack: str
    budget: str
    goal: str
    defense: str
    knowledge: str
    target: str  # the model that judged the clouds


class Context(TypedDict):
    """What follows from the setup and the data."""

    data: str
    settings: str  # the attack's SPEC, as it ran
    access: str
    clouds: int
    best: NotRequired[bool]


class Outcome(TypedDict):
    rates: dict[str, StoredRate]
    means: dict[str, float | None]
    per_cloud: PerCloud
    examples: list[dict[str, Any]]
    paper: NotRequired[dict[str, float]]


class Row(Setup, Context, Outcome):
    """One combination of source, attack, budget, defence and judging model."""


SETUP, CONTEXT, OUTCOME = (tuple(each.__annotations__) for each in (Setup, Context, Outcome))
LIMIT_COLUMNS = {name: f"budget.{name}" if name in MEASURES else name for name in LIMITS}

Record = dict[str, Any]


def flattened(row: Row) -> Record:
    """A row as one record of plain values, with a column for each measure and each end of its interval."""
    record: Record = {key: value for key, value in row.items() if key not in OUTCOME}
    for name, rate in row["rates"].items():
        ends = {f"{name}_low": rate["low"], f"{name}_high": rate["high"], f"{name}_total": rate["total"]}
        record |= {name: rate["value"]} | ends
    return record | row["means"] | {f"paper_{name}": value for name, value in row.get("paper", {}).items()}


def chosen[Columns: Mapping[str, Any]](records: Iterable[Columns], where: Record) -> list[Columns]:
    """The rows or records whose columns have the values in `where`, or one of them where that is a list."""

    def fits(value: Any, wanted: Any) -> bool:
        return value in wanted if isinstance(wanted, list) else value == wanted

    return [record for record in records if all(fits(record.get(key), each) for key, each in where.items())]


def grouped[Columns: Mapping[str, Any]](records: Iterable[Columns], names: Sequence[str]) -> dict[tuple, list[Columns]]:
    """The rows or records by their values in the columns `names`."""
    groups: dict[tuple, list[Columns]] = {}
    for record in records:
        groups.setdefault(tuple(record.get(name) for name in names), []).append(record)
    return groups


def accuracies(row: Row) -> np.ndarray:
    """Each cloud's accuracy: 0 or 1, or the share of its points."""
    return np.array(row["per_cloud"]["right"]) / np.maximum(row["per_cloud"]["of"] or 1, 1)
