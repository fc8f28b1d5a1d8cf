"""Single-shape files, alone or in folders that name their class and split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pointnudge.data.classes import listed
from pointnudge.data.errors import reading
from pointnudge.data.formats import SUFFIXES, format_of, read_shape
from pointnudge.data.formats.containers import CONTAINERS
from pointnudge.data.layouts.arrays import open_arrays
from pointnudge.data.layouts.listing import SPLITS, children, choose_splits, read_list, split_named
from pointnudge.data.mesh import sampled_surface
from pointnudge.data.prepare import DEFAULT_POINTS, in_file_frame, in_unit_frame, sampled
from pointnudge.data.source import Cloud, Entry, Reader, Request, Source, joined
from pointnudge.errors import PointnudgeError

_PAPERWORK = ("readme", "license", "licence", "filelist", "shape_names", "classes")


@dataclass(frozen=True, eq=False)
class ShapeFile(Reader):
    """Reads one single-shape file. `leading` marks one whose first rows are a well-spread sample."""

    path: Path
    leading: bool = False

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        path, request = self.path, self.request
        with reading(path):
            shape, is_unit = read_shape(path, request), request.frame == "unit"
            if shape.is_mesh:
                shape = sampled_surface(shape, request.points or DEFAULT_POINTS, request.seed)
            else:
                count = request.points or (DEFAULT_POINTS if is_unit or self.leading else None)
                shape = sampled(shape, path.name, count, request.seed, self.leading)
            up = request.up or shape.up or format_of(path).up
            if request.up is None:
                shape = shape.noting(f"Took {up} as the up axis of {path.suffix.lower()} files; --up overrides that.")
            cloud = (in_unit_frame if is_unit else in_file_frame)(shape, up)
        yield cloud


def open_file(path: Path, request: Request) -> Source:
    """One file of any type."""
    if path.suffix.lower() in CONTAINERS:
        return open_arrays([path], request)
    with reading(path):
        kind = format_of(path)
    frame, up = request.frame or kind.frame, request.up or kind.up
    entries = [Entry(path.name, ShapeFile(replace(request, frame=frame), path))]
    notes = choose_splits([None], request.split)[1]
    return Source(
        entries, None, "y" if frame == "unit" else up, notes, frame, frame_is="open", file_up=up, has_splits=False
    )


def open_resampled(folder: Path, release: str, request: Request) -> Source:
    """The `modelnet40_normal_resampled` layout, whose list files start with `release`."""
    classes = read_list(folder / f"{release}_shape_names.txt")
    lists = {split: path for split in SPLITS if (path := folder / f"{release}_{split}.txt").is_file()}
    splits, notes = choose_splits(lists, request.split)
    request = replace(request, up=request.up or "y", frame=request.frame or "unit")
    entries = []
    for listing in (path for split, path in lists.items() if split in splits):
        for name in read_list(listing):
            kind = name.rpartition("_")[0]
            if kind not in classes:
                raise PointnudgeError(f"{listing}: {name!r} is of no class in {release}_shape_names.txt")
            fetch = ShapeFile(request, folder / kind / f"{name}.txt", leading=True)
            entries.append(Entry(name, fetch, label=classes.index(kind)))
    return Source(entries, classes, notes=notes, frame=request.frame or "unit")


def open_tree(folder: Path, request: Request) -> Source:
    """Files under `class/`, `class/split/` or `split/class/`; or unlabelled ones, perhaps under `split/`."""
    files = list(_walk(folder, {folder.resolve()}))
    places = _places({path: path.relative_to(folder).parts[:-1] for path in files if _is_data(path)})
    if not places:
        raise PointnudgeError(f"{folder}: holds no file of a known type: {' '.join(SUFFIXES)}")
    if any(folders for _, folders in places.values()):
        places = {path: place for path, place in places.items() if place[1]}
    # Unpacking an archive often wraps the class folders in one more.
    depth = 0
    while all(len(folders) > depth + 1 for _, folders in places.values()):
        if len({folders[depth] for _, folders in places.values()}) > 1:
            break
        depth += 1
    classes = tuple(sorted({folders[depth] for _, folders in places.values() if folders})) or None
    splits, notes = choose_splits({split for split, _ in places.values()}, request.split)
    if skipped := [path.name for path in files if path not in places]:
        notes += (f"Skipped files of other types or outside the class folders: {listed(skipped, 3)}.",)
    shapes = [format_of(path) for path in places if path.suffix.lower() not in CONTAINERS]
    if len({each.frame for each in shapes}) > 1:
        request = replace(request, frame=request.frame or "unit")
    sources = []
    for path, (split, folders) in places.items():
        if split in splits:
            source = open_file(path, replace(request, split="all"))
            name = path.relative_to(folder).as_posix()
            entries = [
                replace(each, name=name if len(source) == 1 else f"{name}[{each.row}]") for each in source.entries
            ]
            if classes:
                entries = [replace(each, label=classes.index(folders[depth]), target=None) for each in entries]
            sources.append(replace(source, entries=entries, classes=classes or source.classes))
    return replace(joined(sources, folder).noting(*notes), has_splits=any(split for split, _ in places.values()))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files under a folder. Links are followed, but not in circles."""
    for path in children(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen | {path.resolve()})


def _is_data(path: Path) -> bool:
    paperwork = path.suffix.lower() == ".txt" and path.stem.lower() in _PAPERWORK
    return path.suffix.lower() in SUFFIXES and not paperwork


def _places(above: dict[Path, tuple[str, ...]]) -> dict[Path, tuple[str | None, tuple[str, ...]]]:
    """Each file's split and its other folders, from all the folders above it."""
    for level in range(max(map(len, above.values()), default=0)):
        names = {folders[level] for folders in above.values() if len(folders) > level}
        splits = {name: split for name in names if name.isalpha() and (split := split_named(name))}
        # A lone "train" among other names is a class, as it is in ShapeNet.
        if len(splits) == len(names) or len(set(splits.values())) > 1:
            return {
                path: (
                    splits.get("".join(folders[level : level + 1])),
                    folders[:level] + folders[level + 1 :],
                )
                for path, folders in above.items()
            }
    return {path: (None, folders) for path, folders in above.items()}
