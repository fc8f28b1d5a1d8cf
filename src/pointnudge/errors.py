"""The one exception for problems that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class PointnudgeError(ValueError):
    """Bad input or settings. The message is one line that names the cause."""


def unknown(kind: str, name: str, known: Iterable[str]) -> PointnudgeError:
    """An error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    near = get_close_matches(name, names, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(names) or 'none'}"
    return PointnudgeError(f"unknown {kind} {name!r}: {hint}")
