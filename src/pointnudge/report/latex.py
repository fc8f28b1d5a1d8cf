"""Tables as LaTeX floats that need only booktabs, and that fit the narrowest standard text width."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from math import ceil
from typing import NamedTuple
from unicodedata import east_asian_width

from pointnudge.printable import printable
from pointnudge.report.cells import Cell, Table

# Lengths are in ems of the table's type. The article class's text is 40.6 of them wide at 10 pt, and 36.7 at 12 pt.
_WIDTH, _GAP, _WIDEST_NAME, _NARROWEST_NAME = 36.5, 0.8, 15.0, 4.0
_SMALL = 0.94  # the width of details, against that of figures
_LINES = 42  # of one float, which cannot break across pages

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {"“": "``", "”": "''", '"': "''", "≤": r"$\le$", "≥": r"$\ge$", "−": "$-$", "→": r"$\to$", "°": r"$^\circ$"}
_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}


def _escaped(text: str) -> str:
    return printable(" ".join(text.split())).translate(str.maketrans(_ESCAPES))


def _width(text: str) -> float:
    """A little more than `text` takes in Computer Modern, the widest of the usual typefaces."""

    def of(letter: str) -> float:
        if letter in "MWm%@&+=<>#" or east_asian_width(letter) in "WF":
            return 1.0
        return 0.8 if letter.isupper() or letter == "w" else 0.4 if letter in " .,:;()-/fijlrt" else 0.55

    return sum(map(of, printable(text)))


class _Line(NamedTuple):
    """One line of one cell."""

    source: str
    width: float


def _small(text: str) -> _Line:
    return _Line(rf"{{\scriptsize {_escaped(text)}}}" if text else "", _SMALL * _width(text))


def _figure(cell: Cell) -> _Line:
    source = rf"\textbf{{{_escaped(cell.text)}}}" if cell.best else _escaped(cell.text)
    interval = _small(f"({cell.interval})" * bool(cell.interval))
    width = _width(cell.text) * (1.15 if cell.best else 1) + interval.width + 0.2
    return _Line(r"\,".join(filter(None, (source, interval.source))), width)


def _figures(cell: Cell) -> list[_Line]:
    """A figure with its interval, and under it whatever else the cell holds."""
    return [_figure(cell), *map(_small, textwrap.wrap(", ".join(filter(None, [*cell.comparisons, cell.remark])), 21))]


def _name(text: str, width: float) -> str:
    """The name of a row, for a column of `width` in which a long word may break anywhere."""
    pieces = [re.findall(".{1,3}", word) if _width(word) > width else [word] for word in text.split()]
    return " ".join(r"\allowbreak{}".join(map(_escaped, word)) for word in pieces)


def _heading(text: str) -> list[str]:
    return textwrap.wrap(text, 13) or [""]


def _natural_widths(table: Table) -> list[float]:
    widths = []
    for column, heading in enumerate(table.headings):
        cells = [row[column] for row in table.rows]
        if column < table.keys:
            widths.append(min(max(map(_width, [*_heading(heading), *(cell.text for cell in cells)])), _WIDEST_NAME))
        else:
            lines = [line.width for cell in cells for line in _figures(cell)]
            widths.append(max([*map(_width, _heading(heading)), *lines]))
    return widths


def _name_widths(table: Table, narrowest: float) -> list[float] | None:
    """The widths of the columns that name the rows; None if the figures leave the longest less than `narrowest`."""
    widths = _natural_widths(table)
    room = _WIDTH - sum(widths[table.keys :]) - _GAP * (len(widths) - 1)
    for tenths in range(int(10 * _WIDEST_NAME), int(10 * narrowest) - 1, -1):
        if sum(names := [min(width, tenths / 10) for width in widths[: table.keys]]) <= room:
            return names
    return None


def _fitted(table: Table) -> list[tuple[Table, list[float]]]:
    """The fewest parts of `table` that each fit the width, with the widths of their columns of names."""
    figures = max(len(table.headings) - table.keys, 1)
    for count in range(1, figures + 1):
        parts = table.parts(count)
        narrowest = 0.0 if count == figures else _NARROWEST_NAME
        widths = [_name_widths(part, narrowest) for part in parts]
        if None not in widths:
            return [(part, each or []) for part, each in zip(parts, widths, strict=True)]
    raise AssertionError("one column of figures always fits")


def _height(row: list[Cell], widths: list[float]) -> int:
    names = [ceil(_width(cell.text) / max(width, 1)) for cell, width in zip(row, widths, strict=False)]
    return max(names, default=1) + max((len(_figures(cell)) for cell in row[len(widths) :]), default=1) - 1


def _blocks(table: Table) -> list[list[list[Cell]]]:
    """The rows, in runs that share their first name. A table with one column of names is one run."""
    return [list(rows) for _, rows in groupby(table.rows, lambda row: row[0].text * (table.keys > 1))]


def _pages(table: Table, widths: list[float]) -> Iterator[Table]:
    """`table` in parts that each fit a page, cut between blocks of rows where that is possible."""
    rows: list[list[Cell]] = []
    used = 0.0
    for block in _blocks(table):
        heights = [_height(row, widths) for row in block]
        for number, (row, height) in enumerate(zip(block, heights, strict=True)):
            needed = sum(heights) if number == 0 and sum(heights) <= _LINES else height
            if rows and used + needed > _LINES:
                yield replace(table, rows=rows)
                rows, used = [], 0.0
            rows.append(row)
            used += height
        used += 0.6
    yield replace(table, rows=rows)


def _body(block: list[list[Cell]], widths: list[float]) -> Iterator[list[str]]:
    """The lines of a run of rows. The name that they share is given once."""
    keys = len(widths)
    for number, row in enumerate(block):
        names = [_name(cell.text, width) for cell, width in zip(row, widths, strict=False)]
        if number and keys > 1:
            names[0] = ""
        cells = [_figures(cell) for cell in row[keys:]]
        for line in range(max(map(len, cells), default=1)):
            figures = [cell[line].source if line < len(cell) else "" for cell in cells]
            yield [*(rf"\raggedright {name}" if name and not line else "" for name in names), *figures]


def _float(table: Table, widths: list[float], caption: str) -> str:
    def lines(rows: Iterator[list[str]] | list[list[str]]) -> str:
        return "".join(" & ".join(cells) + " \\\\\n" for cells in rows)

    def stacked(heading: str) -> str:
        parts = [*map(_escaped, _heading(heading))]
        return parts[0] if len(parts) == 1 else "\\begin{tabular}[t]{@{}r@{}}" + r"\\".join(parts) + r"\end{tabular}"

    names = [rf"\raggedright {_name(name, width)}" for name, width in zip(table.headings, widths, strict=False)]
    columns = "".join(f"p{{{width:.2f}em}}" for width in widths) + "r" * (len(table.headings) - table.keys)
    return (
        f"\\begin{{table*}}[tp]\n\\caption{{{caption}}}\n\\smallskip\\centering\\footnotesize\n"
        f"\\setlength{{\\tabcolsep}}{{{_GAP / 2}em}}\n\\begin{{tabular}}{{@{{}}{columns}@{{}}}}\n\\toprule\n"
        + lines([[*names, *map(stacked, table.headings[table.keys :])]])
        + "\\midrule\n"
        + "\\addlinespace\n".join(lines(_body(block, widths)) for block in _blocks(table))
        + "\\bottomrule\n\\end{tabular}\n\\end{table*}\n"
    )


def latex(table: Table) -> str:
    """One float, or several if `table` is too wide or too long for a page."""
    pages = [(page, widths) for part, widths in _fitted(table) for page in _pages(part, widths)]
    floats = []
    for number, (page, widths) in enumerate(pages, 1):
        part = f", part {number} of {len(pages)}" * (len(pages) > 1)
        caption = _name(f"{table.caption.rstrip('.')}{part}. {page.full_note}", _WIDEST_NAME)
        floats.append(_float(page, widths, rf"\protect\sloppy {caption}"))
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(floats)
