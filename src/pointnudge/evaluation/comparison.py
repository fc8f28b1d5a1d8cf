"""Two runs, cloud by cloud."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import CONTEXT, LIMIT_COLUMNS, OUTCOME, Record, Row, accuracies, grouped
from pointnudge.evaluation.threat_curves import LEVELS, up_to

WORST_CASE = "worst case"

# Runs are compared to see one thing's effect. These may differ, the earlier ones first.
_MAY_DIFFER = [
    (),
    ("source", "target"),
    ("defense", "knowledge"),
    ("attack",),
    ("budget", *LIMIT_COLUMNS.values()),
]


def paired_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Two-sided and exact: McNemar's test for right or wrong, the sign test for a segmenter's accuracies."""
    from scipy.stats import binomtest

    up, down = int((second > first).sum()), int((second < first).sum())
    return float(binomtest(up, up + down).pvalue) if up + down else 1.0


def _paired_rows(first: Results, second: Results) -> list[tuple[Row, Row]]:
    ignored = {*CONTEXT, *OUTCOME}
    best: list[tuple[Row, Row]] = []
    if len(first.data) > 1:
        ignored.remove("data")
    for names in _MAY_DIFFER:
        ignored.update(names)
        keyed = [
            {repr(sorted((k, v) for k, v in row.items() if k not in ignored)): row for row in run.rows}
            for run in (first, second)
        ]
        pairs = [(row, keyed[1][key]) for key, row in keyed[0].items() if key in keyed[1]]
        if len(pairs) > len(best) and [len(each) for each in keyed] == [len(first.rows), len(second.rows)]:
            best = pairs
    return best


def _paired(rows: Sequence[Sequence[Row]], runs: Sequence[Results]) -> Record | None:
    """Both runs' accuracies on the clouds that they share, when each cloud gets the worst of its run's `rows`."""
    clouds = [run.data[own[0]["data"]]["identities"] for run, own in zip(runs, rows, strict=True)]
    _, *places = np.intersect1d(clouds[0], clouds[1], return_indices=True)
    a, b = (np.min([accuracies(row) for row in own], axis=0)[place] for own, place in zip(rows, places, strict=True))
    if not len(a):
        return None
    better = {"first_better": int((a > b).sum()), "second_better": int((b > a).sum())}
    return {"clouds": len(a), "first": float(a.mean()), "second": float(b.mean()), **better, "p": paired_p_value(a, b)}


def _named(rows: Sequence[Row], names: Sequence[str]) -> Record:
    return {name: " → ".join(dict.fromkeys(str(row.get(name)) for row in rows)) for name in names}


def _audit_groups(runs: Sequence[Results]) -> Iterator[tuple[Record, list[list[Row]]]]:
    """The clean clouds, each threat at each level, and each level's worst case over the threats that both ran."""
    cleans = [run.rows[0] for run in runs]
    yield {"threat": "clean", "level": "", "budget": "none"}, [[row] for row in cleans]
    first, second = (grouped(run.rows[1:], ["threat", "level"]) for run in runs)
    shared = [key for key in first if key in second and key[0] != "noise"]

    def rows(keys: Sequence[tuple], level: str) -> list[list[Row]]:
        groups = zip(cleans, (first, second), strict=True)
        return [up_to([clean, *(row for key in keys for row in own[key])], level) for clean, own in groups]

    for threat, level in shared:
        budget = _named([first[threat, level][0], second[threat, level][0]], ["budget"])
        yield {"threat": threat, "level": level, **budget}, rows([key for key in shared if key[0] == threat], level)
    for level in LEVELS:
        if any(key[1] == level for key in shared):
            yield {"threat": WORST_CASE, "level": level, "budget": "all of the level's"}, rows(shared, level)


def compare(first: Results | str | Path, second: Results | str | Path) -> list[Record]:
    """Two runs' accuracies on the clouds that they share, with a paired test.

    Audits are paired by threat and level, and the last record is their headline. Experiments are paired by row.
    """
    runs = [run if isinstance(run, Results) else Results.load(run) for run in (first, second)]
    groups: Iterable[tuple[Record, list[list[Row]]]]
    if all(run.audit for run in runs):
        models = _named([run.rows[0] for run in runs], ("defense", "target"))
        groups = [(names | models, rows) for names, rows in _audit_groups(runs)]
    else:
        columns = ("source", "attack", "budget", "goal", "defense", "target")
        groups = [(_named(pair, columns), [[row] for row in pair]) for pair in _paired_rows(*runs)]
    if not (records := [names | found for names, rows in groups if (found := _paired(rows, runs))]):
        raise PointnudgeError("the two runs have no row and cloud in common")
    return records
