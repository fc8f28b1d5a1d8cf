"""Tables and text as Markdown."""

import re

from pointnudge.printable import printable
from pointnudge.report.cells import Cell, Table


def escaped(text: str) -> str:
    """One line that renders as it reads, with no markup, link or mention."""
    line = printable(" ".join(text.split()))
    return re.sub(r"([\\`*\[\]<>|&~$@#]|\b_|_\b|:(?=//)|(?<=\bwww)\.)", r"\\\1", line)


def _cell(cell: Cell) -> str:
    figure = f"**{escaped(cell.text)}**" if cell.best else escaped(cell.text)
    return f"{figure} {escaped(cell.details)}".rstrip() + f", {escaped(cell.remark)}" * bool(cell.remark)


def markdown(table: Table) -> str:
    rule = [":--"] * table.keys + ["--:"] * (len(table.headings) - table.keys)
    lines = [[*map(escaped, table.headings)], rule, *([*map(_cell, row)] for row in table.rows)]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"**{escaped(table.caption).rstrip('.')}.** {escaped(table.full_note)}".rstrip() + f"\n\n{body}"
