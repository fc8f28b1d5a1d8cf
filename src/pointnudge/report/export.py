"""Results as CSV, Markdown or LaTeX."""

import csv
import io
from pathlib import Path
from typing import Any

from pointnudge.errors import unknown
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Record
from pointnudge.evaluation.scoreboard import Scoreboard
from pointnudge.files import write_text
from pointnudge.printable import printable
from pointnudge.report.audit_tables import class_table, further_tables, paper_table
from pointnudge.report.cells import Table
from pointnudge.report.latex import latex
from pointnudge.report.markdown import markdown
from pointnudge.report.tables import every_row, planned_tables

WRITERS = {".md": markdown, ".tex": latex}


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula; after an apostrophe it shows it."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def _board_records(board: Scoreboard) -> list[Record]:
    return [
        {"table": board["caption"], **dict(zip(board["keys"], row["names"], strict=True)), "column": column["heading"]}
        | dict(score)
        for row in board["rows"]
        for column, score in zip(board["columns"], row["scores"], strict=True)
        if score is not None
    ]


def _records(results: Results) -> list[Record]:
    """The tidy table. Each of an audit's rows carries its headline; a run without rows gives its scoreboards."""
    if results.audit is not None:
        audit = results.audit
        headline = {"robust_accuracy": audit["robust_accuracy"]["value"], "trusted": audit["trusted"]}
        return [record | headline for record in results.table()]
    boards = results.presentation.get("scoreboards", [])
    return results.table() or [record for board in boards for record in _board_records(board)]


def as_csv(results: Results) -> str:
    records, text = _records(results), io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    csv.writer(text).writerows([map(_as_text, names), *([_as_text(each.get(n)) for n in names] for each in records)])
    return "\ufeff" + text.getvalue()  # the mark tells Excel that it is UTF-8


def exported_tables(results: Results) -> list[Table]:
    if (audit := results.audit) is None:
        return planned_tables(results) or [every_row(results, brief=True)]
    tables = [paper_table(results, audit), *further_tables(results, audit), class_table(audit)]
    return [table for table in tables if table.rows]


def export(results: Results, path: str | Path, *, intervals: bool = True) -> None:
    """Write the tidy table as .csv, or the report's tables as .md or .tex (which needs booktabs)."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return write_text(path, as_csv(results))
    if suffix not in WRITERS:
        raise unknown("export format", suffix, [".csv", *WRITERS])
    tables = [table if intervals else table.without_intervals() for table in exported_tables(results)]
    return write_text(path, "\n".join(map(WRITERS[suffix], tables)))
