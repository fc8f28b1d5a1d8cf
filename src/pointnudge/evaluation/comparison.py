"""Two runs, cloud by cloud."""

from pathlib import Path
from typing import Any

import numpy as np

from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import CONTEXT, LIMIT_COLUMNS, OUTCOME, Row, accuracies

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


def compare(first: Results | str | Path, second: Results | str | Path) -> list[dict[str, Any]]:
    """For each row that two runs share, their accuracies on the clouds that they share, with a paired test."""
    runs = [run if isinstance(run, Results) else Results.load(run) for run in (first, second)]
    records = []
    for rows in _paired_rows(*runs):
        clouds = [run.data[row["data"]]["identities"] for run, row in zip(runs, rows, strict=True)]
        _, *places = np.intersect1d(clouds[0], clouds[1], return_indices=True)
        a, b = (accuracies(row)[place] for row, place in zip(rows, places, strict=True))
        if len(a):
            names = ("source", "attack", "budget", "goal", "defense", "target")
            records.append(
                {name: " → ".join(dict.fromkeys(str(row.get(name)) for row in rows)) for name in names}
                | {"clouds": len(a), "first": a.mean(), "second": b.mean()}
                | {
                    "first_better": int((a > b).sum()),
                    "second_better": int((b > a).sum()),
                    "p": paired_p_value(a, b),
                }
            )
    if not records:
        raise PointnudgeError("the two runs have no row and cloud in common")
    return records
