"""Raw S3DIS rooms, cut into the 1 m blocks of nine channels that segmenters take."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from pointnudge import progress
from pointnudge.channels import COLOURS, ROOM, XYZ
from pointnudge.data.classes import S3DIS, check_labels
from pointnudge.data.errors import reading
from pointnudge.data.formats.containers import contents
from pointnudge.data.formats.lines import NumberTable, numbered
from pointnudge.data.layouts.array_keys import arrays_of, is_scene_folder
from pointnudge.data.layouts.listing import children
from pointnudge.data.layouts.s3dis import choose_rooms
from pointnudge.data.prepare import digest_of
from pointnudge.data.source import Cloud, Entry, Request, Source
from pointnudge.errors import PointnudgeError

BLOCK_POINTS = 4096
FEWEST_POINTS = 100  # the release leaves out blocks with fewer
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_AREA = re.compile(r"(?i)area_\d+")


def find_rooms(path: Path) -> dict[str, Path]:
    """The rooms at or under `path`: folders with `Annotations` or an array per field, or `Area_1_office_1.npy`."""
    if not path.is_dir():
        return {path.stem: path} if _AREA.match(path.name) and path.suffix.lower() == ".npy" else {}
    area, room = ("", *path.resolve().parts)[-2:]
    if any((path / "Annotations").glob("*_*.txt")) or (_AREA.fullmatch(area) and is_scene_folder(path)):
        return {f"{area}_{room}" if _AREA.fullmatch(area) else room: path}
    inner = [each for each in children(path) if _AREA.fullmatch(path.resolve().name) or _AREA.match(each.name)]
    return {name: room for each in inner for name, room in find_rooms(each).items()}


def open_rooms(rooms: dict[str, Path], request: Request) -> Source:
    """The blocks of the rooms in the requested split. Each room is read once here, to count them."""
    chosen, notes = choose_rooms(list(rooms), request)
    entries = []
    with progress.task("Cutting rooms into blocks", len(chosen)) as advance:
        for name in sorted(chosen):
            blocks = Blocks(rooms[name], request)
            entries += [Entry(f"{name}[{row}]", blocks, row) for row in range(len(_cut(blocks)[1]))]
            advance(1)
    note = f"Cut the rooms into 1 m blocks of {request.points or BLOCK_POINTS:,} points."
    return Source(entries, S3DIS, "z", (*notes, note))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Reads the blocks of one room."""

    path: Path
    request: Request

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        room, members, notes = _cut(self)
        corner, count = room[:, :3].min(axis=0), self.request.points or BLOCK_POINTS
        extent = np.maximum(room[:, :3].max(axis=0) - corner, 1e-9)
        digest = digest_of(room)
        for row in rows:
            rng = np.random.default_rng([self.request.seed, row])
            repeats = rng.choice(members[row], max(0, count - len(members[row])))
            block = room[np.concatenate([rng.permutation(members[row])[:count], repeats])]
            xyz, frame = block[:, :3] - corner, np.eye(4)
            centre = np.append(np.floor(xyz[0, :2]) + 0.5, 0)
            frame[:3, 3] = corner + centre
            points = np.column_stack([xyz - centre, block[:, 3:6] / 255, xyz / extent])
            yield Cloud(
                points.astype(np.float32),
                block[:, 6].astype(np.int64),
                frame,
                notes,
                XYZ + COLOURS + ROOM,
                digest=digest,
            )


@lru_cache(maxsize=1)
def _cut(blocks: Blocks) -> tuple[np.ndarray, list[np.ndarray], tuple[str, ...]]:
    """A room's (N, 7) rows of xyz, colour and label, which of them are in each block, and notes."""
    path, notes = blocks.path, list[str]()
    with reading(path):
        if is_scene_folder(path):
            room = _fields(path)
        elif path.is_dir():
            files = [each for each in children(path / "Annotations") if each.suffix.lower() == ".txt"]
            room = np.concatenate([_annotation(each, notes) for each in files])
        else:
            room = contents(path)["points"].whole().astype(np.float64)
        if room.ndim != 2 or room.shape[1] != 7 or not np.isfinite(room).all():
            raise PointnudgeError("expected rows of seven finite numbers: x, y, z, red, green, blue and label")
        check_labels(room[:, 6], None, per_point=True)
        across, along = np.floor(room[:, :2] - room[:, :2].min(axis=0)).T
        cells = across * (along.max() + 1) + along
        order = np.argsort(cells, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
    return room, [each for each in members if len(each) >= FEWEST_POINTS] or members, tuple(notes)


def _fields(folder: Path) -> np.ndarray:
    arrays = arrays_of(folder)
    if lacking := [name for name in ("coord", "color", "segment") if name not in arrays]:
        raise PointnudgeError(f"lacks {lacking[0]}.npy")
    return np.column_stack([arrays[name].whole() for name in ("coord", "color", "segment")]).astype(np.float64)


def _annotation(path: Path, notes: list[str]) -> np.ndarray:
    """One object's rows with its label. Kinds outside the 13 classes, such as stairs, are clutter."""
    kind = path.stem.partition("_")[0].lower()
    with reading(path):
        lines = list(numbered(path))
        sound = [line for line in lines if not _CONTROL.search(line[1])]  # the release's Area 5 has such a row
        points = NumberTable(6, range(6)).read(iter(sound))
    if damaged := len(lines) - len(sound):
        notes.append(f"{path.parts[-3]}/{path.name}: dropped {damaged:,} of {len(lines):,} rows that were damaged.")
    return np.column_stack([points, np.full(len(points), S3DIS.index(kind if kind in S3DIS else "clutter"))])
