"""Printing. Names from users' files are always shown as text, never as markup."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from pointnudge import progress

if TYPE_CHECKING:
    from pointnudge.report.tables import Table


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(escape(description), total=total)
        with progress.shown_by(None):  # one bar at a time: work within it stays quiet
            yield lambda amount: bar.advance(task, amount)


def working() -> Any:
    """A context in which whatever the user's model prints goes to standard error, away from our output."""
    return redirect_stdout(sys.stderr)


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"note: {note}", file=sys.stderr)


def print_table(table: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    if not table.rows:
        return
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in table.headings:
        drawn.add_column(Text(heading), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(str(cell)) for cell in row))
    print(f"\n{table.caption}")
    Console(width=None if sys.stdout.isatty() else 400).print(drawn)
