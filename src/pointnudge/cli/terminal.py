"""Printing. Names from users' files are always shown as text, never as markup or as a terminal's escape codes."""

import io
import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TextIO, cast

from pointnudge import progress
from pointnudge.printable import printable

if TYPE_CHECKING:
    from pointnudge.report.tables import Table

_LINE_INTERVAL = 15.0  # the least seconds between lines of progress, where no bar can be drawn


class _TextOnly:
    """A stream that writes only what is `printable`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_notes([record.getMessage()])


@contextmanager
def session() -> Iterator[None]:
    """A context for one command: progress and notes are shown, and standard output is safe on any terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, propagated = _NoteHandler(), progress.LOGGER.propagate
    progress.LOGGER.addHandler(handler)
    progress.LOGGER.propagate = False
    try:
        with (
            redirect_stdout(cast(TextIO, _TextOnly(sys.stdout))),
            progress.shown_by(progress_bar if sys.stderr.isatty() else progress_lines),
        ):
            yield
    finally:
        progress.LOGGER.removeHandler(handler)
        progress.LOGGER.propagate = propagated


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(escape(printable(description)), total=total)
        with progress.shown_by(None):  # one bar at a time: work within it stays quiet
            yield lambda amount: bar.advance(task, amount)


@contextmanager
def progress_lines(description: str, total: float) -> Iterator[progress.Advance]:
    """Progress for a log. The lines grow rarer as the work goes on, and short work prints none."""
    began, done, due = time.monotonic(), 0.0, _LINE_INTERVAL

    def advance(amount: float) -> None:
        nonlocal done, due
        done, elapsed = done + amount, time.monotonic() - began
        if elapsed >= due and total:
            due = elapsed + max(_LINE_INTERVAL, elapsed / 10)
            print_error(f"{description}: {done / total:.0%} after {timedelta(seconds=round(elapsed))}")

    with progress.shown_by(None):
        yield advance


def working() -> Any:
    """A context in which whatever the user's model prints goes to standard error, away from our output."""
    return redirect_stdout(sys.stderr)


def print_error(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print_error(f"note: {note}")


def print_table(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    if not table.rows:
        return
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in table.headings:
        drawn.add_column(Text(printable(heading)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(str(cell))) for cell in row))
    print(f"\n{table.caption}")
    Console(width=None if sys.stdout.isatty() else 400, color_system=None).print(drawn)
    if note := getattr(table, "note", ""):
        print(note)
