"""Clouds as delimited text: xyz, txt, csv, pts and their kin."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from pointnudge.channels import are_normals
from pointnudge.data import limits
from pointnudge.data.formats.columns import UNITS, XYZ, canonical, channels
from pointnudge.data.formats.lines import (
    COMMENT,
    FILLER,
    Line,
    RowParser,
    number,
    numbered,
    refusal,
    split,
    uncommented,
)
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError

_HEAD_LINES = 200
_SAMPLE_ROWS = 20


def read_text(path: Path) -> Shape:
    """A header that names x, y and z picks the columns; without one they are the first three numbers."""
    lines = numbered(path)
    head: list[Line] = []
    for line in lines:
        head.append(line)
        if _is_row(line[1]):
            break
        if len(head) > _HEAD_LINES and not COMMENT.match(line[1]):
            raise refusal(line, "found no row of x, y and z so far")
    else:
        raise refusal(head[-1], "expected rows of x, y and z") if head else PointnudgeError("holds no points")
    rows = uncommented(chain([head.pop()], lines))
    counts = [int(text) for _, text in head if text.strip().isdecimal()]
    if path.suffix.lower() == ".pts" and counts:
        rows = _counted(rows, counts[-1])
    sample = list(islice(rows, _SAMPLE_ROWS))
    table, header, names = _layout(head, sample)
    points = table.read(chain(sample, rows))
    if header is None and _is_counter(points):
        raise refusal(sample[0], "the first column looks like row numbers; add a header that names x, y and z")
    titles = [line for line in uncommented(head) if line != header and not line[1].strip().isdecimal()]
    notes = [f"{path.name}: took line {at} for a title: {text.strip()[:40]!r}." for at, text in titles[:3]]
    if table.mark == ",":
        notes.append("Read commas as decimal marks.")
    # Text has no up axis of its own. Scanners write z up; ModelNet is y up, with normals, at unit size.
    modelnet = (
        points.shape[1] == 6 and np.abs(points[:, :3]).max() < 1.001 and are_normals(torch.from_numpy(points[:, 3:6]))
    )
    return Shape(points, notes=tuple(notes), up="y" if modelnet else None, channels=names)


def _separator(text: str) -> str | None:
    text = re.sub(r'"[^"]*"', "0", text)
    if found := next((each for each in ";|" if text.count(each) >= 2), None):
        return found
    # In "1,5 2,5 3,5" the commas are decimal marks.
    if text.count(",") >= 2 and not re.search(r"\d\s+[-+−]?\d+,\d|^[^,]*\t.*\t", text):
        return ","
    return "\t" if text.strip().count("\t") >= 2 and not re.search(r"\t *\t|\d +[-+]?\d", text) else None


def _is_number(field: str) -> bool:
    try:
        number(field.replace(",", "").replace(".", "") or "x")
    except ValueError:
        return bool(re.fullmatch(r"-?1\.#\w+", field))
    return True


def _is_row(text: str) -> bool:
    """Whether a line is data. Two numbers suffice, so that a damaged first row is not taken for a title."""
    if COMMENT.match(text):
        return False
    separator = _separator(text)
    numbers = list(map(_is_number, split(next(uncommented([(0, text)]))[1], separator)))
    return sum(numbers[:3]) >= 2 or sum(numbers[1:4]) == 3 or (separator is not None and sum(numbers) >= 3)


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


def _layout(head: list[Line], sample: list[Line]) -> tuple[RowParser, Line | None, tuple[str, ...]]:
    """How the rows are laid out, the line that names their columns, and whether that names normals.

    A header made of numbers is taken out of `sample`.
    """
    separator = _separator(sample[0][1])
    rows = [split(text, separator) for _, text in sample]
    first = rows[0]
    header, names = _header(head, len(first))
    counting = list(map(str, range(len(first))))
    if header:
        columns = _named_columns(header, names, sample[0], first)
    elif first in (counting, ["", *counting[:-1]]) and any("." in text for _, text in sample):
        # pandas names columns by their numbers, and leaves that of its index empty.
        header, columns = sample.pop(0), [index for index, name in enumerate(first) if name]
    else:
        columns = _numeric_columns(rows, sample[0])
        if separator == "," and _split_decimals(sample):
            raise refusal(sample[0], "commas seem to be both separators and decimal marks; separate with ';'")
    fields = [field for row in rows for index, field in enumerate(row) if index in columns]
    table = RowParser(len(first), columns, separator, _decimal_mark(fields, sample[0]))
    return table, header, tuple(channels(names)) if names else ()


def _named_columns(header: Line, names: list[str], line: Line, fields: list[str]) -> list[int]:
    if any(fields[len(names) :]) or any(names[len(fields) :]):
        raise refusal(line, f"has {len(fields)} fields, but line {header[0]} names {len(names)}")
    try:
        return list(channels(names).values())
    except PointnudgeError as error:
        raise PointnudgeError(f"line {header[0]}: {error}") from None


def _numeric_columns(rows: list[list[str]], line: Line) -> list[int]:
    """The columns with numbers in half the rows or more, so that one damaged row cannot shift them."""
    if len(rows[0]) > limits.MAX_CHANNELS:
        raise refusal(line, f"has {len(rows[0]):,} fields; expected one point per line")
    numbers = Counter(index for row in rows for index, field in enumerate(row) if _is_number(field))
    columns = [index for index in range(len(rows[0])) if 2 * numbers[index] >= len(rows)]
    if len(columns) < 3 or columns[2] - columns[0] != 2:
        raise refusal(line, "expected three numbers in a row for x, y and z")
    return columns


def _decimal_mark(fields: list[str], line: Line) -> str:
    commas = [field for field in fields if "," in field]
    if len(commas) <= sum("." in field for field in fields):
        return "."
    whole = any(re.fullmatch(r"-?[1-9]\d*", field) for field in fields)
    if whole and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", field) for field in commas):
        raise refusal(line, f"the comma in {commas[0]!r} may mark decimals or thousands; save it without")
    return ","


def _header(head: list[Line], width: int) -> tuple[Line | None, list[str]]:
    """The last line above the rows that names coordinates, in a comment or not; and its names."""
    for line in reversed(head):
        text = UNITS.sub("", line[1]).lstrip().lstrip("#/%")
        names = split(text, _separator(text)) if text.strip(FILLER) else []
        known = set(canonical(names))
        # Prose may mention x or y too, so a header must be all axes or as wide as the rows.
        named = len(known & {*XYZ, "lat", "lon", "latitude", "longitude"}) >= 2
        if named and (len(names) == width or _separator(text) or known == set(XYZ)):
            return line, names
    return None, []


def _split_decimals(sample: list[Line]) -> bool:
    """Whether comma-separated whole numbers show the marks of halved decimals, as "-0,045" does."""
    text = "".join(text for _, text in sample)
    return not re.search('[."]', text) and bool(re.search(r"(?m),0\d|(^|,) ?-0,|\d,\d+, ", text))


def _is_counter(points: np.ndarray) -> bool:
    first = points[:, 0]
    return (
        points.shape[1] > 3 and len(first) > 3 and bool((first // 1 == first).all() and (first[1:] > first[:-1]).all())
    )
