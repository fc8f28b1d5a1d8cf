"""Tables of text, which the terminal, the page and the exports all show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

MISSING = "–"
_BESIDE = {
    "paper": "“Paper” is the published figure.",
    "noise": "“Noise” is the same measure under random changes of the same size.",
    "proven": "“Proven” is the certified floor: no attack within that budget can do better.",
}


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    beside: Mapping[str, str] = field(default_factory=dict)  # figures to compare with, by name
    remark: str = ""  # a few words on a line of their own
    value: float | None = None  # what it is sorted and ranked by
    heat: bool = False  # whether the page shades it by its value
    best: bool = False

    @property
    def comparisons(self) -> list[str]:
        return [f"{name} {figure}" for name, figure in self.beside.items()]

    @property
    def details(self) -> str:
        """The interval and the comparisons, in brackets, to follow the text."""
        parts = [self.interval] * bool(self.interval) + self.comparisons
        return f" ({'; '.join(parts)})" if parts else ""

    def __str__(self) -> str:
        return self.text + self.details + (f"\n{self.remark}" if self.remark else "")


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    about: str = ""  # sentences on the measure, the sample and the schedule
    keys: int = 1  # how many columns name a row; the others hold its figures
    bold: str = ""  # what the cells that are marked as best stand for
    sortable: bool = True

    @property
    def note(self) -> str:
        """What a reader needs beside the caption, in plain text."""
        cells = [cell for row in self.rows for cell in row]
        sentences = [self.about, "Brackets hold 95% intervals." * any(cell.interval for cell in cells)]
        sentences += [sentence for name, sentence in _BESIDE.items() if any(name in cell.beside for cell in cells)]
        return " ".join(filter(None, sentences))

    @property
    def full_note(self) -> str:
        """`note`, for where bold type can be shown."""
        marked = any(cell.best for row in self.rows for cell in row)
        return f"{self.note} Bold marks {self.bold}.".strip() if marked else self.note

    def without_intervals(self) -> Table:
        return replace(self, rows=[[replace(cell, interval="") for cell in row] for row in self.rows])

    def part(self, columns: Iterable[int]) -> Table:
        """The columns that name the rows, and those of the figures that are numbered in `columns`."""
        kept = [*range(self.keys), *columns]
        return replace(
            self, headings=[self.headings[n] for n in kept], rows=[[row[n] for n in kept] for row in self.rows]
        )

    def parts(self, count: int) -> list[Table]:
        """`count` narrower tables that hold all the columns between them."""
        figures = range(self.keys, len(self.headings))
        ends = [-(-len(figures) * n // count) for n in range(count + 1)]
        return [self.part(figures[ends[n] : ends[n + 1]]) for n in range(count)]


def text(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 999.5 else f"{value:,.0f}"
    return str(value)


def counted(count: int, noun: str) -> str:
    """`count` with its `noun`, which is given in the plural."""
    return f"{count:,} {noun.removesuffix('s') if count == 1 else noun}"


def value_cell(value: Any) -> Cell:
    return Cell(text(value), value=value if isinstance(value, int | float) else None)


def score_cell(score: Mapping[str, Any] | None, *, percent: bool = True) -> Cell:
    """A `Score` (a rate, or a ratio such as mCE), with its interval and the published figure if it has them."""
    score = score or {}
    value, low, high, paper = (score.get(name) for name in ("value", "low", "high", "paper"))
    beside = {} if paper is None else {"paper": f"{100 * paper:.1f}" if percent else f"{paper:.2f}"}
    if value is None:
        return Cell(MISSING, beside=beside, remark=score.get("remark", ""))
    interval = ""
    if low is not None and high is not None:
        interval = (
            f"{100 * low:.0f}–{100 * high:.0f}" if percent else f"{low:.2f}{' to ' if low < 0 else '–'}{high:.2f}"
        )
    return Cell(f"{value:.1%}" if percent else f"{value:.2f}", interval, beside, score.get("remark", ""), value)


def mark_best(rows: Sequence[list[Cell]], column: int, *, highest: bool) -> None:
    """Mark the best of `rows` in one column, unless nothing tells them apart."""
    values = {value for row in rows if (value := row[column].value) is not None}
    if len(values) > 1:
        best = max(values) if highest else min(values)
        for row in rows:
            row[column] = replace(row[column], best=row[column].value == best)
