"""Files of the Point Cloud Library: text, binary or compressed."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointnudge.channels import COLOURS
from pointnudge.data import limits
from pointnudge.data.formats.columns import choose_columns, with_unit_colours
from pointnudge.data.formats.lines import Line, NumberTable, exactly, expect_end, numbered, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from pypcd4 import MetaData

_LZF_RATIO = 88  # the most that PCD's compression can reach


def read_pcd(path: Path, request: Request) -> Shape:
    lines = uncommented(numbered(path))
    meta = _pcd_header(lines)
    limits.check_count(meta.points)
    limits.check_count(sum(meta.count), "values per point", limits.MAX_LINE)
    if meta.points != meta.width * meta.height:
        raise PointnudgeError(f"declares {meta.points:,} points, but {meta.width:,} by {meta.height:,} of them")
    layout = meta.build_dtype()
    names = list(layout.names or ())
    packed = next((name for name in ("rgb", "rgba") if name in names), None)
    fields = names + list(COLOURS if packed else ())
    columns = choose_columns(fields, request)
    wanted = list(dict.fromkeys(names[at] if at < len(names) else str(packed) for at in columns.places))
    if meta.data == "ascii":
        table = NumberTable(len(names), [names.index(name) for name in wanted])
        data = dict(zip(wanted, table.read(exactly(lines, meta.points, "points")).T, strict=True))
        expect_end(lines)
    else:
        records = _pcd_records(path, meta, layout.itemsize * meta.points)
        data = {name: records[name] for name in wanted}
    data |= _unpacked(data[packed]) if packed in data else {}
    return with_unit_colours(columns.gathered(lambda place: data[fields[place]]))


def _pcd_header(lines: Iterator[Line]) -> MetaData:
    from pypcd4 import MetaData

    header: dict[str, str] = {}
    for _, text in islice(lines, 16):
        header[text.split()[0].upper()] = text.strip()
        if "DATA" in header:
            break
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "WIDTH", "POINTS", "DATA") if key not in header]:
        raise PointnudgeError(f"has no {missing[0]} line in its header")
    header.pop("VERSION", None)
    header.setdefault("COUNT", "COUNT" + " 1" * len(header["FIELDS"].split()[1:]))
    return MetaData.parse_header(list(header.values()))


def _pcd_records(path: Path, meta: MetaData, size: int) -> np.ndarray:
    from pypcd4 import PointCloud

    limits.check_bytes(size, "its data, unpacked,")
    with path.open("rb") as stream:
        next(line for line in stream if line.lstrip().startswith(b"DATA"))
        stored, unpacked = (size, size) if meta.data == "binary" else struct.unpack("<II", stream.read(8))
        if unpacked != size or not size / _LZF_RATIO <= stored <= path.stat().st_size - stream.tell():
            raise PointnudgeError(f"does not hold the {meta.points:,} points that it declares")
        stream.seek(0)
        return PointCloud.from_fileobj(stream).pc_data


def _unpacked(colour: np.ndarray) -> dict[str, np.ndarray]:
    """PCD packs a colour's bytes into one integer, or into the bits of one float."""
    if colour.dtype == np.float64:  # text, in which NaN is a missing colour and has lost its bits
        colour = np.nan_to_num(colour, nan=0, posinf=0, neginf=0)
    whole = colour.dtype != np.float32 and ((colour >= 0) & (colour < 2**32) & (colour == colour.round())).all()
    bits = colour.astype(np.uint32) if whole else colour.astype(np.float32).view(np.uint32)
    return {
        name: (bits >> shift & 255).astype(np.float32) / 255 for name, shift in zip(COLOURS, (16, 8, 0), strict=True)
    }
