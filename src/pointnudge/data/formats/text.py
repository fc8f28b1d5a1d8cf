"""Clouds as delimited text: xyz, txt, csv, pts and their kin."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from pointnudge.channels import COLOURS, INTENSITY, NORMALS, XYZ, are_normals
from pointnudge.data import limits
from pointnudge.data.formats.columns import SET_COLUMNS, UNITS, Columns, choose_columns, names_coordinates
from pointnudge.data.formats.delimiters import decimal_mark, is_number, separator_of, splits_decimals
from pointnudge.data.formats.lines import COMMENT, FILLER, Line, NumberTable, numbered, refusal, split, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

_HEAD_LINES = 200
_SAMPLE_ROWS = 20
_SUMMARY = re.compile(r'(?i)[\s",;|]*((grand |sub-?)?totals?|sum|summe|mean|average)\b')
_CHANNELS_BY_SUFFIX = {
    (".xyzn", 6): XYZ + NORMALS,
    (".xyzrgb", 6): XYZ + COLOURS,
    (".pts", 4): (*XYZ, INTENSITY),
    (".pts", 7): (*XYZ, INTENSITY, *COLOURS),
}


def read_text(path: Path, request: Request) -> Shape:
    """A header picks the columns by name; without one, x, y and z are the first three numbers."""
    lines, notes = numbered(path), list[str]()
    *head, first = _to_first_row(lines)
    rows = _without_summaries(uncommented(chain([first], lines)), path, notes)
    counts = [int(text) for _, text in head if text.strip().isdecimal()]
    if path.suffix.lower() == ".pts" and counts:
        rows = _counted(rows, counts[-1])
    sample = list(islice(rows, _SAMPLE_ROWS))
    table, columns, header = _layout(head, sample, request)
    shape = columns.shape(table.read(chain(sample, rows)))
    points = shape.points
    if header is None and not request.columns and _is_counter(points):
        raise refusal(sample[0], f"the first column looks like row numbers; {SET_COLUMNS}, such as 2,3,4")
    if len(points) > 4 and points[-1, :3].all() and np.allclose(points[:-1, :3].sum(0), points[-1, :3], 1e-4, 0):
        shape = shape.rows(slice(-1))
        notes.append(f"{path.name}: left out the last row, which is the sum of the others.")
    titles = [line for line in uncommented(head) if line != header and not line[1].strip().isdecimal()]
    notes += [f"{path.name}: took line {at} for a title: {text.strip()[:40]!r}." for at, text in titles[:3]]
    notes += ["Read commas as decimal marks."] * (table.mark == ",")
    channels = shape.channels or _CHANNELS_BY_SUFFIX.get((path.suffix.lower(), points.shape[1]), ())
    return replace(shape, up="y" if _is_modelnet(points) else None, channels=channels).noting(*notes)


def _is_modelnet(points: np.ndarray) -> bool:
    """ModelNet's rows are y up, where scanners write z up. They have normals, and are of unit size."""
    return points.shape[1] == 6 and np.abs(points[:, :3]).max() < 1.001 and are_normals(torch.tensor(points[:, 3:]))


def _to_first_row(lines: Iterator[Line]) -> list[Line]:
    head: list[Line] = []
    for line in lines:
        head.append(line)
        if _is_row(line[1]):
            return head
        if len(head) > _HEAD_LINES and not COMMENT.match(line[1]):
            raise refusal(line, "found no row of x, y and z so far")
    raise refusal(head[-1], "expected rows of x, y and z") if head else PointnudgeError("holds no points")


def _is_row(text: str) -> bool:
    """Whether a line is data. Two numbers suffice, so that a damaged first row is not taken for a title."""
    if COMMENT.match(text) or _SUMMARY.match(text):
        return False
    separator = separator_of(text)
    numbers = list(map(is_number, split(next(uncommented([(0, text)]))[1], separator)))
    return sum(numbers[:3]) >= 2 or sum(numbers[1:4]) == 3 or (separator is not None and sum(numbers) >= 3)


def _without_summaries(rows: Iterator[Line], path: Path, notes: list[str]) -> Iterator[Line]:
    """`rows` without a spreadsheet's totals, of which `notes` are told."""
    for line in rows:
        if line[1][0] in "-0123456789" or not _SUMMARY.match(line[1]):
            yield line
        else:
            notes.append(f"{path.name}: left out line {line[0]}, a summary: {line[1].strip()[:40]!r}.")


def _counted(rows: Iterator[Line], declared: int) -> Iterator[Line]:
    """The rows of a PTS file, in which each scan is led by its number of points."""
    found = 0
    for line in rows:
        if line[1].strip().isdecimal():
            declared += int(line[1])
        else:
            found += 1
            yield line
    if found != declared:
        raise PointnudgeError(f"declares {declared:,} points but holds {found:,}")


def _layout(head: list[Line], sample: list[Line], request: Request) -> tuple[NumberTable, Columns, Line | None]:
    """How the rows are laid out, and the line that names their columns. One of numbers is taken out of `sample`."""
    separator = separator_of(sample[0][1])
    rows = [split(text, separator) for _, text in sample]
    first, counting = rows[0], list(map(str, range(len(rows[0]))))
    header, names = _header(head, len(first), separator)
    ragged = header is not None and "[]" in header[1]  # as COLMAP marks a last column that is a list
    if header:
        if not ragged and (any(first[len(names) :]) or any(names[len(first) :])):
            raise refusal(sample[0], f"has {len(first)} fields, but line {header[0]} names {len(names)}")
        try:
            columns = choose_columns(names, request)
        except PointnudgeError as error:
            raise PointnudgeError(f"line {header[0]}: {error}") from None
    elif first in (counting, ["", *counting[:-1]]) and any("." in text for _, text in sample):
        # pandas names columns by their numbers, and leaves that of its index empty.
        header = sample.pop(0)
        columns = choose_columns([""] * len(first), request, [index for index, name in enumerate(first) if name])
    else:
        if separator == "," and splits_decimals(sample):
            raise refusal(sample[0], "commas seem to be both separators and decimal marks; separate with ';'")
        columns = choose_columns([""] * len(first), request, () if request.columns else _numeric(rows, sample[0]))
    mark = decimal_mark([field for row in rows for at, field in enumerate(row) if at in columns.places], sample[0])
    width = max(columns.places) + 1 if ragged else len(first)
    return NumberTable(width, columns.places, separator, mark, ragged), columns, header


def _numeric(rows: list[list[str]], line: Line) -> list[int]:
    """The columns with numbers in half the rows or more, so that one damaged row cannot shift them."""
    if len(rows[0]) > limits.MAX_CHANNELS:
        raise refusal(line, f"has {len(rows[0]):,} fields; expected one point per line")
    numbers = Counter(index for row in rows for index, field in enumerate(row) if is_number(field))
    columns = [index for index in range(len(rows[0])) if 2 * numbers[index] >= len(rows)]
    if len(columns) < 3 or columns[2] - columns[0] != 2:
        raise refusal(line, f"expected three numbers in a row for x, y and z; else {SET_COLUMNS}")
    return columns


def _header(head: list[Line], width: int, separator: str | None) -> tuple[Line | None, list[str]]:
    """The line above the rows that names their columns, in a comment or not; and its names."""
    other: tuple[Line | None, list[str]] = None, []
    for line in reversed(head):
        text = UNITS.sub("", line[1]).lstrip().lstrip("#/%")
        own = separator_of(text)
        names = split(text, own) if text.strip(FILLER) else []
        # Prose may mention x or y too, so a header is as wide as the rows, delimited, or three names.
        if (len(names) in (3, width) or own) and names_coordinates(names):
            return line, names
        if line is head[-1] and len(names) == width and sum(map(bool, names)) >= 3 and own == separator:
            words = not own and (COMMENT.match(line[1]) or any(map(is_number, names)) or _is_sentence(names))
            other = other if words else (line, names)
    return other


def _is_sentence(words: list[str]) -> bool:
    return words[0].istitle() and all(word.isalpha() for word in words) and any(map(str.islower, words))


def _is_counter(points: np.ndarray) -> bool:
    """Whether the first of more than three columns numbers the points, or times them."""
    if points.shape[1] <= 3 or len(points) <= 3:
        return False
    (whole, *others), steps = (points[:1000, :3] % 1 == 0).all(axis=0), np.diff(points[:1000, 0])
    distinct = len(np.unique(points[:1000, 0])) > len(steps)
    return bool(
        (whole and distinct and not any(others)) or (steps.min() > 0 and (whole or np.allclose(steps, steps[0])))
    )
