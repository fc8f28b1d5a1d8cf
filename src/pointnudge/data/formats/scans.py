"""Scanner formats: PCD, LAS, LAZ and KITTI's bare floats."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointnudge.data import limits
from pointnudge.data.formats.columns import COLOURS, XYZ, channels, stacked
from pointnudge.data.formats.lines import Line, RowParser, exactly, expect_end, numbered, uncommented
from pointnudge.data.prepare import Shape
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from pypcd4 import MetaData

_LZF_RATIO = 88  # the most that PCD's compression can reach
_LAS_CHUNK_BYTES = 16 * 2**20


def read_kitti(path: Path) -> Shape:
    """Rows of four little-endian float32: x, y, z and reflectance."""
    count, rest = divmod(path.stat().st_size, 16)
    limits.check_count(count)
    points = np.fromfile(path, "<f4", 4 * count).reshape(count, 4)
    # The file has no header. In rows of another width or type, coordinates land in the fourth column.
    if rest or ((points[:, 3] < 0) | (points[:, 3] > 65535)).any():
        raise PointnudgeError("is not a KITTI scan: rows of four float32 for x, y, z and reflectance")
    return Shape(points, channels=(*XYZ, "intensity"))


def read_pcd(path: Path) -> Shape:
    """A file of the Point Cloud Library: text, binary or compressed."""
    lines = uncommented(numbered(path))
    meta = _pcd_header(lines)
    limits.check_count(meta.points)
    limits.check_count(sum(meta.count), "values per point", limits.MAX_LINE)
    if meta.points != meta.width * meta.height:
        raise PointnudgeError(f"declares {meta.points:,} points, but {meta.width:,} by {meta.height:,} of them")
    layout = meta.build_dtype()
    names = list(layout.names or ())
    packed = next((name for name in ("rgb", "rgba") if name in names), None)
    kept = channels(names + list(COLOURS if packed else ()))
    wanted = [names[at] for at in kept.values() if at < len(names)] + ([packed] if packed else [])
    if meta.data == "ascii":
        table = RowParser(len(names), [names.index(name) for name in wanted])
        data = dict(zip(wanted, table.read(exactly(lines, meta.points, "points")).T, strict=True))
        expect_end(lines)
    else:
        records = _pcd_records(path, meta, layout.itemsize * meta.points)
        data = {name: records[name] for name in wanted}
    colours = _unpacked(data[packed]) if packed else {}
    return stacked({name: data[names[at]] if at < len(names) else colours[name] for name, at in kept.items()})


def _pcd_header(lines: Iterator[Line]) -> "MetaData":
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


def _pcd_records(path: Path, meta: "MetaData", size: int) -> np.ndarray:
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
    whole = colour.dtype != np.float32 and ((colour >= 0) & (colour < 2**32) & (colour == colour.round())).all()
    bits = colour.astype(np.uint32) if whole else colour.astype(np.float32).view(np.uint32)
    return {
        name: (bits >> shift & 255).astype(np.float32) / 255 for name, shift in zip(COLOURS, (16, 8, 0), strict=True)
    }


def read_las(path: Path) -> Shape:
    """A LAS or LAZ survey, in its map coordinates."""
    import laspy

    _check_las_sizes(path)
    with laspy.open(path, read_evlrs=False, laz_backend=laspy.LazBackend.Lazrs) as reader:
        count, layout = reader.header.point_count, reader.header.point_format
        limits.check_count(count)
        room = path.stat().st_size - reader.header.offset_to_point_data
        if not reader.header.are_points_compressed and count * layout.size > room:
            raise PointnudgeError(f"does not hold the {count:,} points that it declares")
        names = [*XYZ, *(name for name in (*COLOURS, "intensity") if name in layout.dimension_names)]
        parts = {name: [np.empty(0, np.uint16)] for name in names}
        for chunk in reader.chunk_iterator(_LAS_CHUNK_BYTES // layout.size):
            for name in names:
                parts[name].append(np.array(chunk[name]))
    return stacked({name: np.concatenate(parts.pop(name)) for name in names})


def _check_las_sizes(path: Path) -> None:
    """Refuse sizes that laspy and lazrs would reserve memory for unseen; lazrs aborts if that fails."""
    size = path.stat().st_size
    with path.open("rb") as stream:

        def field(offset: int, kind: str) -> int:
            stream.seek(offset)
            content = stream.read(struct.calcsize(kind)).ljust(struct.calcsize(kind), b"\xff")
            return int(struct.unpack(kind, content)[0])

        if stream.read(4) != b"LASF":
            raise PointnudgeError("does not start with 'LASF'")
        start, declared = field(96, "<I"), 54 * field(100, "<I")
        if field(104, "B") & 0x80 and start < size - 8:
            table = field(start, "<q")
            table = field(size - 8, "<q") if table == -1 else table
            declared = max(declared, field(table + 4, "<I") if 0 <= table < size else size + 1)
    if max(start, declared) > size:
        raise PointnudgeError("is too short for what its header declares")
