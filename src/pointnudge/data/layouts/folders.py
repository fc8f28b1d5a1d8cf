"""Single-shape files, alone or in folders that name their class and split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pointnudge.data.classes import listed
from pointnudge.data.errors import reading
from pointnudge.data.formats import SUFFIXES, read_shape
from pointnudge.data.formats.containers import CONTAINERS
from pointnudge.data.layouts.arrays import open_arrays
from pointnudge.data.layouts.listing import SPLITS, children, choose_splits, read_list, split_named
from pointnudge.data.prepare import prepare
from pointnudge.data.source import Cloud, Entry, Request, Source, joined
from pointnudge.errors import PointnudgeError

_PAPERWORK = ("readme", "license", "licence", "filelist", "shape_names", "classes")


@dataclass(frozen=True, eq=False)
class ShapeFile:
    """Reads one single-shape file. `leading` marks one whose first rows are a well-spread sample."""

    path: Path
    request: Request
    leading: bool = False

    def __call__(self, rows: list[int]) -> Iterator[Cloud]:
        with reading(self.path):
            cloud = prepare(read_shape(self.path), self.path, self.request, self.leading)
        yield cloud


def open_file(path: Path, request: Request) -> Source:
    """One file of any type."""
    if path.suffix.lower() in CONTAINERS:
        return open_arrays([path], request)
    _, notes = choose_splits([None], request.split)
    return Source([Entry(path.name, ShapeFile(path, request))], notes=notes)


def open_resampled(folder: Path, release: str, request: Request) -> Source:
    """The `modelnet40_normal_resampled` layout, whose list files start with `release`."""
    classes = read_list(folder / f"{release}_shape_names.txt")
    lists = {split: path for split in SPLITS if (path := folder / f"{release}_{split}.txt").is_file()}
    splits, notes = choose_splits(lists, request.split)
    request = replace(request, up=request.up or "y")
    entries = []
    for listing in (path for split, path in lists.items() if split in splits):
        for name in read_list(listing):
            kind = name.rpartition("_")[0]
            if kind not in classes:
                raise PointnudgeError(f"{listing}: {name!r} is of no class in {release}_shape_names.txt")
            fetch = ShapeFile(folder / kind / f"{name}.txt", request, leading=True)
            entries.append(Entry(name, fetch, label=classes.index(kind)))
    return Source(entries, classes, notes=notes)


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
    return joined(sources, folder).noting(*notes)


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
