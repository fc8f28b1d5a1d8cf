"""Arranging a table so that it fits a printed page: 345 by 548 pt, the smallest text block of LaTeX's classes."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, product
from math import ceil
from unicodedata import east_asian_width

from pointnudge.printable import printable
from pointnudge.report.cells import MISSING, Cell, Table

# Widths are in ems of 8-point type, and heights in its lines.
WIDTH, GAP, _HEIGHT = 40.5, 0.8, 53
_NAME_WIDTHS = (18.0, 12.0, 9.0, 7.0)  # beyond which a row's name wraps; each is tried
_FLOAT_COST = 15  # one more float is as bad as this many more lines

Row = list[Cell]


@lru_cache(4096)
def width(text: str) -> float:
    """A little more than `text` takes in Computer Modern, the widest of the usual typefaces."""

    def of(letter: str) -> float:
        if letter in "MWm%@&+=<>#≤≥−→" or east_asian_width(letter) in "WF":
            return 1.0
        return 0.8 if letter.isupper() or letter == "w" else 0.4 if letter in " .,:;()-fijlrt" else 0.52

    return sum(map(of, printable(text)))


def heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, 13) or [""]


def figure(cell: Cell) -> str:
    """A cell's text without its percent sign, which the caption gives once."""
    return cell.text.removesuffix("%")


def under(cells: Row) -> list[list[str]]:
    """The lines under a row's figures, each with a label first: what they are compared with, and their remarks."""
    names = list(dict.fromkeys(name for cell in cells for name in cell.beside))
    compared = [" / ".join(cell.beside.get(name, MISSING) for name in names) * bool(cell.beside) for cell in cells]
    remarks = [textwrap.wrap(cell.remark, 13) for cell in cells]
    count = max(map(len, remarks), default=0)
    lines = [["", *(each[n] if n < len(each) else "" for each in remarks)] for n in range(count)]
    return [[f"({' / '.join(names)})", *compared]] * bool(names) + lines


@dataclass(frozen=True)
class Arrangement:
    """A table whose first `lead` names stand on a line of their own, above the rows that share them."""

    table: Table
    lead: int
    names: list[float]  # the widths of its other columns of names
    width: float

    def title(self, row: Row) -> str:
        pairs = list(zip(self.table.headings, row[: self.lead], strict=False))
        return "; ".join(cell.text if self.lead == 1 else f"{heading}: {cell.text}" for heading, cell in pairs)

    def blocks(self) -> list[list[Row]]:
        """The rows, in runs that share their title or else their first name."""
        shared = self.lead or min(self.table.keys - 1, 1)
        return [list(rows) for _, rows in groupby(self.table.rows, lambda row: [cell.text for cell in row[:shared]])]

    def row_height(self, row: Row) -> int:
        lines = (ceil(1.15 * width(cell.text) / most) if width(cell.text) > most else 1
                 for cell, most in zip(row[self.lead :], self.names, strict=False))  # fmt: skip
        return max(lines) + len(under(row[self.table.keys :]))

    def title_height(self, row: Row) -> float:
        return 0.6 + ceil(1.1 * width(self.title(row)) / self.width)

    def height(self) -> float:
        return sum(map(self.row_height, self.table.rows)) + sum(self.title_height(rows[0]) for rows in self.blocks())

    def pages(self, caption: str) -> Iterator[Arrangement]:
        """Parts that each fit a page with `caption`, cut between blocks where that is possible."""
        room = (
            _HEIGHT - max(len(heading_lines(each)) for each in self.table.headings) - 1.55 * ceil(width(caption) / 34)
        )
        rows: list[Row] = []
        used = 0.0
        for block in self.blocks():
            title, heights = self.title_height(block[0]), [*map(self.row_height, block)]
            used += title
            for number, (row, height) in enumerate(zip(block, heights, strict=True)):
                needed = sum(heights) if number == 0 and title + sum(heights) <= room else height
                if rows and used + needed > room:
                    yield replace(self, table=replace(self.table, rows=rows))
                    rows, used = [], title
                rows.append(row)
                used += height
        yield replace(self, table=replace(self.table, rows=rows))


def _column_widths(table: Table) -> list[float]:
    """What each column needs if no name wraps."""
    widths = [max(map(width, heading_lines(heading))) for heading in table.headings]
    for row in table.rows:
        needed = [width(cell.text) for cell in row[: table.keys]]
        for cell in row[table.keys :]:
            interval = width(f"({cell.interval})") + 0.2 if cell.interval else 0
            needed.append(width(figure(cell)) * (1.2 if cell.best else 1) + interval)
        for line in under(row[table.keys :]):
            needed[table.keys - 1 :] = map(max, needed[table.keys - 1 :], map(width, line), strict=True)
        widths = [*map(max, widths, needed, strict=True)]
    return widths


def _arranged(table: Table, widths: list[float], lead: int, widest_name: float) -> list[Arrangement]:
    """As many parts side by side as the columns of figures need."""
    names = [min(each, widest_name) for each in widths[lead : table.keys]]
    start = sum(names) + GAP * (len(names) - 1)
    columns: list[list[int]] = [[]]
    totals = [start]
    for column in range(table.keys, len(widths)):
        if columns[-1] and totals[-1] + GAP + widths[column] > WIDTH:
            columns.append([])
            totals.append(start)
        columns[-1].append(column)
        totals[-1] += GAP + widths[column]
    return [Arrangement(table.part(part), lead, names, total) for part, total in zip(columns, totals, strict=True)]


def arranged(table: Table) -> list[Arrangement]:
    """The arrangement that fits the width in the fewest parts and lines."""
    widths = _column_widths(table)

    def cost(parts: list[Arrangement]) -> tuple[bool, float]:
        return any(part.width > WIDTH for part in parts), len(parts) * (parts[0].height() + _FLOAT_COST)

    return min((_arranged(table, widths, *choice) for choice in product(range(table.keys), _NAME_WIDTHS)), key=cost)
