"""Which of a file's columns are xyz, which become further channels, and which hold labels."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pointnudge.channels import COLOURS, INTENSITY, NORMALS, UNNAMED, XYZ, Channels, columns_of
from pointnudge.data.classes import listed
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

UNITS = re.compile(r"\s*(\([^)]*\)|\[[^]]*\])")
SET_COLUMNS = "set --columns to the names or numbers of x, y and z"

# Patterns for names without case, units or punctuation. In the first two, "_" stands for the axis.
_POSITION = re.compile(r"(field|p|pt|pos|position|points?|coords?|coordinates?|cartesian|vertex)*_(m|mm|cm|coord\w*)?")
_NOT_POSITION = re.compile(
    r"^[nvaqrswdgf]_$|norm|vel(?!odyne)|acc|gyr|rot|orient|quat|scale|size|std|sig|err|dir|angle|flow|cov"
)
_SURVEYED = ("x|e|east|.*easting.*", "y|n|north|.*northing.*", "z|h|el|rl|level|.*elev.*|.*height.*|alt|altitude.*")
_GEOGRAPHIC = re.compile("lat|lon|long|latitude|longitude")
_LABELS = re.compile("(scalar|field)?(labels?|class|classification|semantic|semanticlabel|seg|segment)")
_CHANNELS = {
    **{f"n{axis}": f"(field)?n(orm(als?)?)?({axis}|{index})" for index, axis in enumerate(XYZ)},
    **{colour: f"{colour[0]}|(diffuse|colou?r|field)?{colour}" for colour in COLOURS},
    INTENSITY: "(scalar|field)?(intensity|reflectance|reflectivity|remission)",
}


class Columns(NamedTuple):
    """Where a file's channels and labels are among its columns."""

    places: Sequence[int]  # of the channels, then of the labels if there are any
    channels: Channels = ()  # empty where the file names none
    labelled: bool = False
    notes: tuple[str, ...] = ()

    def shape(self, values: np.ndarray) -> Shape:
        """A cloud from the (N, places) values of these columns."""
        points, labels = (values[:, :-1], values[:, -1]) if self.labelled else (values, None)
        return Shape(points, notes=self.notes, channels=self.channels, labels=labels)

    def gathered(self, column: Callable[[int], np.ndarray]) -> Shape:
        """A cloud from a file that gives a `column` at a time, no less precise than they are."""
        values = [column(place) for place in self.places]
        return self.shape(np.stack(values, axis=1, dtype=np.result_type(np.float32, *values)))


def with_unit_colours(shape: Shape) -> Shape:
    """`shape`, its colours of 8 or 16 bits scaled in place to lie between 0 and 1."""
    if columns := columns_of(shape.channels, COLOURS):
        colours = shape.points[:, columns]
        brightest = colours.max(initial=0, where=np.isfinite(colours))
        colours /= 65535 if brightest > 255 else 255 if brightest > 1 else 1
    return shape


def _bare(name: str) -> str:
    return re.sub("[^a-z0-9]", "", UNITS.sub("", name).lower())


def _matching(pattern: str | re.Pattern, bare: list[str]) -> list[int]:
    return [place for place, name in enumerate(bare) if re.fullmatch(pattern, name)]


def _triples(bare: list[str]) -> dict[str, list[int]]:
    """Three names that differ in their axis alone, as px, py, pz or ParaView's Points:0 to 2; by their pattern."""
    found = {}
    for name in bare:
        numbered = [(len(name) - 1, "012")] * bool(re.fullmatch(r"(points?|pos|position|coords?|xyz)[a-z]*0", name))
        for at, axes in [(at, "xyz") for at, letter in enumerate(name) if letter == "x"] + numbered:
            three = [name[:at] + axis + name[at + 1 :] for axis in axes]
            if all(bare.count(each) == 1 for each in three):
                found[f"{name[:at]}_{name[at + 1 :]}"] = list(map(bare.index, three))
    return {pattern: places for pattern, places in found.items() if not _NOT_POSITION.search(pattern)}


def _xyz(bare: list[str]) -> list[int] | None:
    """The places of x, y and z, if the names leave one reading."""
    triples = _triples(bare)
    if "_" in triples:
        return triples["_"]
    surveyed = [_matching(axis, bare) or _matching(each, bare) for axis, each in zip(XYZ, _SURVEYED, strict=True)]
    if all(len(places) == 1 for places in surveyed):
        return [places[0] for places in surveyed]
    likely = [places for pattern, places in triples.items() if _POSITION.fullmatch(pattern)] or [*triples.values()]
    return likely[0] if len(likely) == 1 else None


def names_coordinates(names: Sequence[str]) -> bool:
    """Whether a line of these words speaks of coordinates, usable or not."""
    bare = list(map(_bare, names))
    axes = {*bare} & {*XYZ} | {bare[place] for place in _matching(_GEOGRAPHIC, bare)}
    return len(axes) >= 2 or _xyz(bare) is not None


def _place(column: str, names: Sequence[str]) -> int:
    """Where the column that a user gave by its name, or its number from 1, is."""
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    if column in names:
        return names.index(column)
    if len(alike := _matching(re.escape(_bare(column) or column), list(map(_bare, names)))) == 1:
        return alike[0]
    has = listed(names) if any(names) else f"{len(names)} without names"
    raise PointnudgeError(f"has no column {column!r}; it has {has}")


def choose_columns(names: Sequence[str], request: Request, unnamed: Sequence[int] = ()) -> Columns:
    """xyz, then normals, colours and intensity if present; or the columns of the `request`.

    In a file whose `names` are all empty, the `unnamed` columns are the channels.
    """
    bare = list(map(_bare, names))
    labels = [] if request.labels is None else [_place(request.labels, names)]
    known = {name: found[0] for name, pattern in _CHANNELS.items() if (found := _matching(pattern, bare))}
    if request.columns:
        places = [_place(column, names) for column in request.columns]
    elif unnamed:
        places = [place for place in unnamed if place not in labels]
    elif xyz := _xyz(bare):
        groups = [group for group in (NORMALS, COLOURS, (INTENSITY,)) if set(group) <= set(known)]
        places = xyz + [known[name] for group in groups for name in group]
    else:
        cause = "latitude and longitude are not lengths: project them, or " * bool(_matching(_GEOGRAPHIC, bare))
        raise PointnudgeError(f"expected one column each named x, y and z, found {listed(names)}; {cause}{SET_COLUMNS}")
    name_at = {place: name for name, place in known.items()}
    channels = (*XYZ, *(name_at.get(place, UNNAMED) for place in places[3:])) if any(names) else ()
    unused = [] if labels else [names[place] for place in _matching(_LABELS, bare)]
    notes = tuple(f"The column {name!r} is not used; --labels {name} takes it as a label per point." for name in unused)
    return Columns(places + labels, channels, bool(labels), notes)
