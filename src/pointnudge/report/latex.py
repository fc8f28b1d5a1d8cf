"""Tables as LaTeX floats, which need only booktabs."""

import textwrap
from collections.abc import Iterable, Iterator

from pointnudge.printable import printable
from pointnudge.report.cells import Cell, Table
from pointnudge.report.typesetting import GAP, Arrangement, Row, arranged, figure, heading_lines, under, width

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {"“": "``", "”": "''", '"': "''", "≤": r"$\le$", "≥": r"$\ge$", "−": "$-$", "→": r"$\to$"}
_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}
_TRANSLATION = str.maketrans(_ESCAPES)


def _escaped(text: str) -> str:
    return printable(" ".join(text.split())).translate(_TRANSLATION)


def _breakable(text: str, room: float = 20.0) -> str:
    """`text` for a paragraph, in which a word that is wider than `room` may break anywhere."""
    words = [textwrap.wrap(word, 3) if width(word) > room else [word] for word in text.split()]
    return " ".join(r"\allowbreak{}".join(map(_escaped, word)) for word in words)


def _small(text: str) -> str:
    return rf"{{\scriptsize {_escaped(text)}}}" if text else ""


def _figure(cell: Cell) -> str:
    source = rf"\textbf{{{_escaped(figure(cell))}}}" if cell.best else _escaped(figure(cell))
    return rf"{source}\,{_small(f'({cell.interval})')}" if cell.interval else source


def _name(text: str, room: float) -> str:
    return (
        _escaped(text)
        if width(text) <= room
        else rf"\parbox[t]{{{room:.1f}em}}{{\raggedright {_breakable(text, room)}\strut}}"
    )


def _heading(text: str) -> str:
    lines = [*map(_escaped, heading_lines(text))]
    return lines[0] if len(lines) == 1 else r"\begin{tabular}[t]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _lines(rows: Iterable[list[str]]) -> str:
    return "".join(" & ".join(cells) + " \\\\\n" for cells in rows)


def _block(page: Arrangement, rows: list[Row]) -> Iterator[list[str]]:
    """The lines of a run of rows. What they share is given once."""
    keys = page.table.keys
    if page.lead:
        span = len(page.table.headings) - page.lead
        yield [rf"\multicolumn{{{span}}}{{@{{}}l@{{}}}}{{\itshape {_name(page.title(rows[0]), page.width / 1.1)}}}"]
    for number, row in enumerate(rows):
        names = [_name(cell.text, room) for cell, room in zip(row[page.lead : keys], page.names, strict=True)]
        if number and not page.lead and keys > 1:
            names[0] = ""
        yield [*names, *map(_figure, row[keys:])]
        for line in under(row[keys:]):
            yield [*[""] * (len(names) - 1), *map(_small, line)]


def _float(page: Arrangement, caption: str) -> str:
    headings, keys = page.table.headings, page.table.keys
    names = [_name(heading, room) for heading, room in zip(headings[page.lead : keys], page.names, strict=True)]
    return (
        f"\\begin{{table*}}[tp]\n\\caption{{{_breakable(caption)}}}\n"
        f"\\smallskip\\centering\\fontsize{{8}}{{9.5}}\\selectfont\\setlength{{\\tabcolsep}}{{{GAP / 2}em}}\n"
        f"\\begin{{tabular}}{{@{{}}{'l' * len(names)}{'r' * (len(headings) - keys)}@{{}}}}\n\\toprule\n"
        + _lines([[*names, *map(_heading, headings[keys:])]])
        + "\\midrule\n"
        + "\\addlinespace\n".join(_lines(_block(page, rows)) for rows in page.blocks())
        + "\\bottomrule\n\\end{tabular}\n\\end{table*}\n"
    )


def latex(table: Table) -> str:
    """One float, or several if `table` is too wide or too long for a page."""
    parts, title = arranged(table), table.caption.rstrip(".")
    notes = [table.full_note]
    notes += ["Rates are percentages."] * any(cell.text != figure(cell) for row in table.rows for cell in row)
    notes += [f"Rows are grouped by {table.headings[0].lower()}."] * (parts[0].lead == 1)
    caption = " ".join([f"{title}.", *notes])
    pages = [page for part in parts for page in part.pages(caption)]
    captions = [caption, *(f"{title}, continued ({n} of {len(pages)})." for n in range(2, len(pages) + 1))]
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(map(_float, pages, captions, strict=True))
