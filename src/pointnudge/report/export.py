"""Results as CSV, Markdown or LaTeX."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from pointnudge.errors import unknown
from pointnudge.evaluation.results import Results
from pointnudge.files import write_text
from pointnudge.report.tables import Table, every_row, planned_tables

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "\n": " "}
_LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula; after an apostrophe it shows it."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def as_csv(results: Results) -> str:
    records, text = results.table(), io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    csv.writer(text).writerows([map(_as_text, names), *([_as_text(each.get(n)) for n in names] for each in records)])
    return "\ufeff" + text.getvalue()  # the mark tells Excel that it is UTF-8


def markdown(table: Table) -> str:
    def line(cells: list[Any]) -> str:
        escaped = (re.sub(r"([\\`*\[\]<>|&]|\b_|_\b)", r"\\\1", " ".join(str(cell).split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return line(table.headings) + "|---" * len(table.headings) + "|\n" + "".join(map(line, table.rows))


def latex(table: Table) -> str:
    def line(cells: list[Any]) -> str:
        return " & ".join(str(cell).translate(str.maketrans(_LATEX)) for cell in cells) + " \\\\\n"

    body = f"\\toprule\n{line(table.headings)}\\midrule\n{''.join(map(line, table.rows))}\\bottomrule\n"
    return f"\\begin{{tabular}}{{{'l' * len(table.headings)}}}\n{body}\\end{{tabular}}\n"


def export(results: Results, path: str | Path) -> None:
    """Write the tidy table as .csv, or the report's tables as .md or .tex (which needs booktabs)."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return write_text(path, as_csv(results))
    if (write := {".md": markdown, ".tex": latex}.get(suffix)) is None:
        raise unknown("export format", suffix, [".csv", ".md", ".tex"])
    return write_text(path, "\n".join(map(write, planned_tables(results) or [every_row(results)])))
