"""Numbered lines of text, and tables of numbers in them, for every format that is written as text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from pointnudge.data import limits
from pointnudge.errors import PointnudgeError

Line = tuple[int, str]
FILLER = ' \t\xa0\n\x1a,;|"'
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?][,;\t])|//|%)")  # but not a spreadsheet's #N/A or #REF!
_REMARK = re.compile(r"\s+(#|//)(?![0-9a-fA-F]{6}\b).*")  # but not a colour such as #ff0000
_MISSING = re.compile(r"|n/?a|#n/a|null|none|-?nan\(\w*\)|-?1\.#\w+", re.IGNORECASE)
_CHUNK = 2**15


def refusal(line: Line, cause: str) -> PointnudgeError:
    """An error that names and quotes a line."""
    return PointnudgeError(f"line {line[0]}: {cause}: {line[1].strip()[:60]!r}")


def numbered(path: Path) -> Iterator[Line]:
    """The lines of a file that are not blank, counted from 1."""
    with path.open("rb") as start, path.open(encoding=json.detect_encoding(start.read(4)), errors="replace") as stream:
        for number, text in enumerate(iter(partial(stream.readline, limits.MAX_LINE + 2), ""), 1):
            if len(text) > limits.MAX_LINE + 1:
                raise PointnudgeError(f"line {number}: is over the limit of {limits.MAX_LINE:,} characters")
            if text.strip(FILLER):
                yield number, text


def uncommented(lines: Iterable[Line]) -> Iterator[Line]:
    """`lines` without comments."""
    for line in lines:
        text = line[1]
        if "#" not in text and "/" not in text and "%" not in text:
            yield line
        elif not COMMENT.match(text):
            yield line[0], _REMARK.sub("", text)


def exactly(lines: Iterator[Line], count: int, what: str) -> Iterator[Line]:
    """The next `count` lines, which a header promised."""
    limits.check_count(count, what)
    found = 0
    for line in islice(lines, count):
        found += 1
        yield line
    if found < count:
        raise PointnudgeError(f"ends after {found:,} of the {count:,} {what} that it declares")


def expect_end(lines: Iterator[Line]) -> None:
    """Refuse rows beyond those that a header promised."""
    if line := next(lines, None):
        raise refusal(line, "there are more rows than the header declares")


def number(field: str, mark: str = ".") -> float:
    """The value of a field whose decimal mark is `mark`; NaN for the usual ways to write "missing"."""
    field = field.strip().strip('"').replace("−", "-")
    if _MISSING.fullmatch(field):
        return np.nan
    if "_" in field or (mark == "," and "." in field):
        raise ValueError(field)
    return float(field.replace(mark, "."))


_table = partial(np.loadtxt, quotechar='"', comments=None, ndmin=1)


def split(text: str, separator: str | None) -> list[str]:
    """The fields of one line. A separator of None is any run of white space."""
    return [field.strip() for field in _table([text], dtype=object, delimiter=separator)]


@dataclass(frozen=True)
class NumberTable:
    """Rows of `width` fields, of which the `columns` are numbers that matter. `ragged` rows may have more."""

    width: int
    columns: Sequence[int]
    separator: str | None = None
    mark: str = "."
    ragged: bool = False

    def read(self, lines: Iterator[Line]) -> np.ndarray:
        """The (N, columns) float64 values of all `lines`."""
        parts, count = [np.empty((0, len(self.columns)))], 0
        while chunk := list(islice(lines, _CHUNK)):
            count += len(chunk)
            limits.check_count(count)
            limits.check_bytes(8 * count * len(self.columns), "its table")
            parts.append(self._values(chunk))
        return np.concatenate(parts)

    def _values(self, chunk: list[Line]) -> np.ndarray:
        # Declaring the unused columns too makes NumPy refuse a row of another width.
        kinds = [(str(index), "f8" if index in self.columns else "U1") for index in range(self.width)]
        load = partial(
            _table, dtype=kinds, delimiter=self.separator, usecols=range(self.width) if self.ragged else None
        )
        slow = dict.fromkeys(self.columns, partial(number, mark=self.mark))
        for converters in (None, slow) if self.mark == "." else (slow,):
            try:
                rows: np.ndarray = load([text for _, text in chunk], converters=converters)
            except ValueError:
                continue
            if len(rows) == len(chunk):  # an unclosed quote swallows the rows after it
                return np.column_stack([rows[str(index)] for index in self.columns])
        raise next(filter(None, map(self._fault, chunk)), refusal(chunk[0], "cannot read on from here"))

    def _fault(self, line: Line) -> PointnudgeError | None:
        fields = split(line[1], self.separator)
        if line[1].count('"') % 2:
            return refusal(line, "a quote is not closed")
        if len(fields) < self.width or (len(fields) > self.width and not self.ragged):
            return refusal(line, f"expected {self.width} fields, found {len(fields)}")
        for index in self.columns:
            try:
                number(fields[index], self.mark)
            except ValueError:
                return refusal(line, f"{fields[index][:20]!r} is not a number with {self.mark!r} as decimal mark")
        return None
