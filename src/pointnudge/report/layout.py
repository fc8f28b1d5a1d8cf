"""Placing a run's rows in tables and charts, so that no two share a cell and few cells stay empty."""

from collections.abc import Iterator
from typing import NamedTuple

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import LIMIT_COLUMNS, OUTCOME, Record, grouped

_IN_BUDGET = tuple(LIMIT_COLUMNS.values())
_NOT_DESCRIBING = {*OUTCOME, *_IN_BUDGET, "best", "kind", "knowledge", "settings", "clouds"}


class Layout(NamedTuple):
    """Records for one table, and the columns whose values name its rows and its columns."""

    records: list[Record]
    rows: list[str]
    columns: list[str]


def describing(results: Results) -> list[str]:
    """The columns that tell the rows apart."""
    names = dict.fromkeys(key for row in results.rows for key in row if key not in _NOT_DESCRIBING)
    return [name for name in names if name == "attack" or len({repr(row.get(name)) for row in results.rows}) > 1]


def separating(results: Results, records: list[Record], names: list[str]) -> list[str]:
    """The columns that `names` need beside them so that no two of `records` share a cell, or a point of a line."""

    def cells(more: list[str]) -> int:
        return len(grouped(records, [*names, *more]))

    def preference(name: str) -> tuple[bool, int]:
        values = grouped(records, [name])
        return (None,) in values or name == "access", len(values)

    added: list[str] = []
    for name in sorted([*_IN_BUDGET, *describing(results)], key=preference):
        added += [name] * (cells([*added, name]) > cells(added))
    for name in added[::-1]:
        if cells(others := [each for each in added if each != name]) == cells(added):
            added = others
    return added


def layouts(results: Results, records: list[Record], rows: list[str], columns: list[str]) -> Iterator[Layout]:
    """One table, or several where `records` come from grids that fill different columns.

    Settings that fill most of a matrix keep it. The others get a row each, in a table of their own.
    """
    parts: dict[frozenset, list[Record]] = {}
    if columns and (added := separating(results, records, rows + columns)):
        for block in grouped(records, added).values():
            used = frozenset(grouped(block, columns))
            is_matrix = len(used) > 1 and 2 * len(block) > len(used) * len(grouped(block, rows))
            parts.setdefault(used if is_matrix else frozenset(), []).extend(block)
    if len(parts) < 2:
        yield Layout(records, rows + separating(results, records, rows + columns), columns)
        return
    for used, part in parts.items():
        down, across = (rows, columns) if used else (rows + columns, [])
        yield Layout(part, down + separating(results, part, down + across), across)
