"""S3DIS: the release of ready-made blocks, and its split by area or by room."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pointnudge.data.classes import S3DIS
from pointnudge.data.layouts.arrays import open_arrays
from pointnudge.data.layouts.listing import choose_splits, listed_files, read_list
from pointnudge.data.source import Request, Source
from pointnudge.errors import PointnudgeError

USUAL_TEST_AREA = 5


def choose_rooms(rooms: Sequence[str], request: Request) -> tuple[set[str], tuple[str, ...]]:
    """The rooms, named like "Area_6_office_1", that are in the requested split; and notes on that."""
    if request.up not in (None, "z"):
        raise PointnudgeError(f"S3DIS rooms are z up, so the up axis cannot be {request.up}")
    areas = {room: int(found[1]) if (found := re.match(r"(?i)area_(\d+)", room)) else 0 for room in rooms}
    present = sorted(set(areas.values()))
    if request.split == "all":
        return set(areas), ()
    if request.by_room or (len(present) == 1 and request.area is None):
        # Ordered by a hash of their names, so that the quarter held out has rooms of every kind.
        order = sorted(areas, key=lambda room: (zlib.crc32(room.encode()), room))
        held_out = set(order[: max(1, round(len(order) / 4))])
        note = f"Split by room: {len(held_out)} of the {len(order)} rooms are the test split."
    else:
        area = request.area or USUAL_TEST_AREA
        if area not in present:
            raise PointnudgeError(f"there is no Area {area} to test on; choose an area from {present}")
        held_out = {room for room in areas if areas[room] == area}
        note = f"Split by area: Area {area} is the test split."
    split_of = {room: "test" if room in held_out else "train" for room in areas}
    splits, notes = choose_splits(set(split_of.values()), request.split)
    return {room for room in areas if split_of[room] in splits}, (note, *notes)


def open_blocks(folder: Path, request: Request) -> Source:
    """The `indoor3d_sem_seg_hdf5_data` layout."""
    rooms = read_list(folder / "room_filelist.txt")
    chosen, notes = choose_rooms(rooms, request)
    paths = listed_files(folder / "all_files.txt")
    source = open_arrays(paths, replace(request, split="all", up="z"), S3DIS)
    if len(source) != len(rooms):
        raise PointnudgeError(
            f"{folder / 'room_filelist.txt'}: names {len(rooms):,} blocks, but the files hold {len(source):,}"
        )
    entries = [
        replace(entry, name=f"{room}[{row}]")
        for row, (room, entry) in enumerate(zip(rooms, source.entries, strict=True))
        if room in chosen
    ]
    return replace(source, entries=entries, frame_is="fixed", has_splits=True).noting(*notes)
