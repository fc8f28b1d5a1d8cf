"""SemanticKITTI: sequences of LiDAR sweeps with a label per point. The mapping and the splits are its benchmark's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pointnudge.data.classes import SEMANTIC_KITTI
from pointnudge.data.errors import reading
from pointnudge.data.formats import read_shape
from pointnudge.data.layouts.listing import children, choose_splits
from pointnudge.data.prepare import in_file_frame, in_unit_frame, sampled
from pointnudge.data.request import Request
from pointnudge.data.source import Cloud, Entry, Reader, Source
from pointnudge.errors import PointnudgeError
from pointnudge.task import IGNORED

# The stored numbers of each of the 19 classes; those from 252 are moving objects. The benchmark ignores the rest.
_STORED = (
    (10, 252), (11,), (15,), (18, 258), (13, 16, 20, 256, 257, 259), (30, 254), (31, 253), (32, 255), (40, 60), (44,),
    (48,), (49,), (50,), (51,), (70,), (71,), (72,), (80,), (81,),
)  # fmt: skip
_UNSCORED = (0, 1, 52, 99)
_CLASS_OF = dict.fromkeys(_UNSCORED, IGNORED) | {code: label for label, codes in enumerate(_STORED) for code in codes}
_VALIDATION, _FIRST_TEST = 8, 11  # sequences


def _label_file(sweep: Path) -> Path:
    return sweep.parent.with_name("labels") / f"{sweep.stem}.label"


@dataclass(frozen=True, eq=False)
class _Sweep(Reader):
    path: Path
    labelled: bool

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        request = self.request
        with reading(self.path):
            shape = read_shape(self.path, replace(request, row_width=request.row_width or 4))
            shape = replace(shape, labels=self._labels(len(shape.points))) if self.labelled else shape
            shape = sampled(shape, self.path.name, request.points, request.seed)
            cloud = (in_unit_frame if request.frame == "unit" else in_file_frame)(shape, request.up or "z")
        yield cloud

    def _labels(self, count: int) -> np.ndarray:
        with reading(path := _label_file(self.path)):
            if path.stat().st_size != 4 * count:
                raise PointnudgeError(f"does not hold a label for each of the sweep's {count:,} points")
            codes, places = np.unique(np.fromfile(path, "<u4") & 0xFFFF, return_inverse=True)  # above is the instance
            if strange := set(codes.tolist()) - _CLASS_OF.keys():
                raise PointnudgeError(f"{min(strange)} is not one of SemanticKITTI's labels")
        return np.array([_CLASS_OF[code] for code in codes.tolist()])[places]


def _split(sequence: Path) -> str | None:
    if not sequence.name.isdecimal():
        return None
    return "val" if int(sequence.name) == _VALIDATION else "test" if int(sequence.name) >= _FIRST_TEST else "train"


def open_sequences(path: Path, request: Request) -> Source | None:
    """The sweeps of the data set, of one sequence, or one labelled sweep; None for any other path."""
    if path.is_file():
        return _opened([path], request) if path.suffix == ".bin" and _label_file(path).is_file() else None
    if path.name == "velodyne" and path.with_name("labels").is_dir():
        path = path.parent
    if (path / "velodyne").is_dir() and (path / "labels").is_dir():
        return _opened(children(path / "velodyne"), request)
    root = path / "sequences" if (path / "sequences").is_dir() else path
    splits = {each: _split(each) for each in children(root) if (each / "velodyne").is_dir() and _split(each)}
    if not splits:
        return None
    wanted = request.split or ("val" if "val" in splits.values() else None)  # the test labels are not public
    chosen, notes = choose_splits(set(splits.values()), wanted)
    sequences = [each for each, split in splits.items() if split in chosen]
    source = _opened([sweep for each in sequences for sweep in children(each / "velodyne")], request)
    note = f"Read sequence {', '.join(each.name for each in sequences)}; --split chooses others."
    return replace(source.noting(*notes, note), has_splits=True)


def _opened(files: list[Path], request: Request) -> Source:
    sweeps = [path for path in files if path.suffix == ".bin"]
    labelled = [path for path in sweeps if _label_file(path).is_file()]
    notes = [f"Left out {len(sweeps) - len(labelled):,} sweeps without labels."] * (0 < len(labelled) < len(sweeps))
    entries = [
        Entry(f"{path.absolute().parents[1].name}/{path.stem}", _Sweep(request, path, bool(labelled)))
        for path in labelled or sweeps
    ]
    frame = request.frame or "file"
    up = "y" if frame == "unit" else request.up or "z"
    return Source(entries, SEMANTIC_KITTI if labelled else None, up, tuple(notes), frame, has_splits=False)
