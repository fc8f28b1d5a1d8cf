"""Write the figures of runs in the short form of `benchmarks/results`: python -m benchmarks.record FILE RUN..."""

import csv
import sys
from pathlib import Path

import pointnudge as pn
from pointnudge.evaluation.rows import chosen


def percent(value, digits):
    return "" if value is None else f"{100 * value:.{digits}f}"


def figures(results):
    """A record for each figure that the run's tables and charts show."""
    for shown in (*results.presentation["tables"], *results.presentation["charts"]):
        named = [name for part in ("rows", "columns", "panels", "series") for name in shown.get(part, ())]
        for row in chosen(results.table(), shown["where"]):
            keys = {name: row.get(name) for name in ("source", *named, shown.get("x"), "clouds") if name}
            for measure in shown["measures"]:
                is_rate = f"{measure}_low" in row
                yield keys | {
                    "measure": measure,
                    "value": percent(row[measure], 1) if is_rate else f"{row[measure]:.3g}",
                    "low": percent(row.get(f"{measure}_low"), 0),
                    "high": percent(row.get(f"{measure}_high"), 0),
                    "paper": row.get(f"paper_{measure}"),
                    "noise": percent(row.get(f"noise_{measure}"), 0) if row["attack"] != "none" else "",
                }


if __name__ == "__main__":
    records = [record for run in sys.argv[2:] for record in figures(pn.Results.load(run))]
    with Path(sys.argv[1]).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for each in records for name in each), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
