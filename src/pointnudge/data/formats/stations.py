"""Terrestrial laser scans in E57 and PTX: one or more stations, each with a pose in the project's coordinates."""

from itertools import chain, islice
from pathlib import Path

import numpy as np

from pointnudge.channels import COLOURS, INTENSITY, XYZ
from pointnudge.data import limits
from pointnudge.data.formats.columns import choose_columns, with_unit_colours
from pointnudge.data.formats.lines import NumberTable, exactly, numbered, refusal, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

Station = dict[str, np.ndarray]


def _merged(stations: list[Station], request: Request) -> Shape:
    """The points of all stations, with the columns that all have."""
    if not stations:
        raise PointnudgeError("holds no points")
    names = [name for name in stations[0] if all(name in each for each in stations)]
    columns = choose_columns(names, request)
    return with_unit_colours(columns.gathered(lambda at: np.concatenate([each[names[at]] for each in stations])))


def read_e57(path: Path, request: Request) -> Shape:
    try:
        import pye57
    except ImportError:
        raise PointnudgeError("reading E57 needs the extra: pip install 'pointnudge[e57]'") from None
    with pye57.E57(str(path)) as file:
        scans = range(file.scan_count)
        limits.check_count(sum(file.get_header(scan).point_count for scan in scans))
        stations = [file.read_scan(scan, intensity=True, colors=True, ignore_missing_fields=True) for scan in scans]
    return _merged(stations, request)


def read_ptx(path: Path, request: Request) -> Shape:
    """Each station is the size of its grid, four rows on the scanner, a 4 × 4 pose, and a row per cell of the grid."""
    lines, stations, empty = uncommented(numbered(path)), [], 0
    while head := list(islice(lines, 10)):
        if len(head) < 10 or not all(text.strip().isdecimal() for _, text in head[:2]):
            raise refusal(head[0], "expected a station's ten header lines, led by its numbers of columns and rows")
        pose = NumberTable(4, range(4)).read(iter(head[6:]))
        cells = exactly(lines, int(head[0][1]) * int(head[1][1]), "points")
        if first := next(cells, None):
            names = (*XYZ, INTENSITY, *COLOURS)[: max(3, len(first[1].split()))]
            rows = NumberTable(len(names), range(len(names)), ragged=True).read(chain([first], cells))
            returned = rows[rows[:, :3].any(axis=1)]  # a cell without a return is at the origin
            returned[:, :3] = returned[:, :3] @ pose[:3, :3] + pose[3, :3]
            stations.append(dict(zip(names, returned.T, strict=True)))
            empty += len(rows) - len(returned)
    shape = _merged(stations, request)
    return shape.noting(f"{path.name}: dropped {empty:,} cells without a return.") if empty else shape
