"""Telling a table's separator from its decimal mark, where a comma may be either."""

import re

from pointnudge.data.formats.lines import Line, number, refusal


def separator_of(text: str) -> str | None:
    """What separates the fields of a line; None for white space."""
    text = re.sub(r'"[^"]*"', "0", text)
    if found := next((each for each in ";|" if text.count(each) >= 2), None):
        return found
    # In "1,5 2,5 3,5" the commas are decimal marks.
    if text.count(",") >= 2 and not re.search(r"\d\s+[-+−]?\d+,\d|^[^,]*\t.*\t", text):
        return ","
    return "\t" if text.strip().count("\t") >= 2 and not re.search(r"\t *\t|\d +[-+]?\d", text) else None


def is_number(field: str) -> bool:
    """Whether a field is a number, with either decimal mark."""
    try:
        number(field.replace(",", "").replace(".", "") or "x")
    except ValueError:
        return bool(re.fullmatch(r"-?1\.#\w+", field))
    return True


def decimal_mark(fields: list[str], line: Line) -> str:
    commas = [field for field in fields if "," in field]
    if len(commas) <= sum("." in field for field in fields):
        return "."
    whole = any(re.fullmatch(r"-?[1-9]\d*", field) for field in fields)
    if whole and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", field) for field in commas):
        raise refusal(line, f"the comma in {commas[0]!r} may mark decimals or thousands; save it without")
    return ","


def splits_decimals(sample: list[Line]) -> bool:
    """Whether comma-separated whole numbers show the marks of halved decimals, as "-0,045" does."""
    text = "".join(text for _, text in sample)
    return not re.search('[."]', text) and bool(re.search(r"(?m),0\d|(^|,) ?-0,|\d,\d+, ", text))
