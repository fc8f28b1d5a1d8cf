"""LAS and LAZ surveys, read by laspy."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointnudge.data import limits
from pointnudge.data.formats.columns import choose_columns, with_unit_colours
from pointnudge.data.prepare import Shape
from pointnudge.data.request import Request
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from laspy import LasHeader

_CHUNK_BYTES = 16 * 2**20
_MODEL_TYPE, _GEOGRAPHIC = 1024, 2  # GeoTIFF's key for the kind of coordinates, and its value for degrees
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69438e-3  # WGS 84


def read_las(path: Path, request: Request) -> Shape:
    """A survey in its map coordinates; one in degrees, in metres east and north of its centre."""
    import laspy

    _check_las_sizes(path)
    with laspy.open(path, read_evlrs=False, laz_backend=laspy.LazBackend.Lazrs) as reader:
        count, layout = reader.header.point_count, reader.header.point_format
        limits.check_count(count)
        room = path.stat().st_size - reader.header.offset_to_point_data
        if not reader.header.are_points_compressed and count * layout.size > room:
            raise PointnudgeError(f"does not hold the {count:,} points that it declares")
        names = [name.lower() if name in "XYZ" else name for name in layout.dimension_names]  # x is X, scaled
        columns = choose_columns(names, request)
        parts = {place: [np.empty(0, np.uint16)] for place in columns.places}
        classes: set[int] = set()
        for chunk in reader.chunk_iterator(_CHUNK_BYTES // layout.size):
            classes.update(np.flatnonzero(np.bincount(chunk.classification)).tolist())
            for place, part in parts.items():
                part.append(np.array(chunk[names[place]]))
    columns = columns if len(classes) > 1 else columns._replace(notes=())  # every file has the field, used or not
    shape = with_unit_colours(columns.gathered(lambda place: np.concatenate(parts.pop(place))))
    return _in_metres(shape) if count and _is_in_degrees(reader.header, shape.points) else shape


def _is_in_degrees(header: LasHeader, points: np.ndarray) -> bool:
    """As its coordinate system says. Without one, degrees show in a cloud far taller than it is wide."""
    if np.abs(points[0, 0]) > 360 or np.abs(points[0, 1]) > 90:
        return False
    for record in header.vlrs:
        if text := getattr(record, "string", ""):
            return "PROJ" not in text and "GEOG" in text
        for key in getattr(record, "geo_keys", ()):
            if key.id == _MODEL_TYPE:
                return bool(key.value_offset == _GEOGRAPHIC)
    east, north, up = (np.ptp(points[:, axis]) for axis in range(3))
    return bool(0 < 200 * max(east, north) < up or 1000 * header.scales[0] <= header.scales[2])


def _in_metres(shape: Shape) -> Shape:
    """Longitude and latitude as distances on the plane that touches the Earth at the cloud's centre."""
    centre = shape.points[:, :2].mean(axis=0)
    latitude = np.radians(centre[1])
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radii = _EQUATORIAL_RADIUS / np.sqrt(squash) * np.array([np.cos(latitude), (1 - _ECCENTRICITY_SQUARED) / squash])
    shape.points[:, :2] = np.radians(shape.points[:, :2] - centre) * radii
    back = np.diag([*np.degrees(1 / radii), 1, 1])
    back[:2, 3] = centre
    return replace(shape, back=back).noting("Converted longitude and latitude to metres from the cloud's centre.")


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
