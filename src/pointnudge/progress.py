"""Progress of long work. The library only reports it; the command line decides what to show."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

LOGGER = logging.getLogger("pointnudge")

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: float) -> AbstractContextManager[Advance]:
    """A context whose value is called with each amount of `total` that gets done."""
    display = _display.get()
    return nullcontext(lambda amount: None) if display is None else display(description, total)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the tasks started inside the block to `display`, or hide them with None."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def note(text: str) -> None:
    """Tell the user one line about how the work is being done. It goes to standard error, and into no result."""
    LOGGER.warning(text)
