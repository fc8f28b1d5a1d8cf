"""Single-shape files, alone or in folders that name their class and split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pointnudge.data.classes import listed
from pointnudge.data.errors import reading
from pointnudge.data.formats import SUFFIXES, format_of, read_shape
from pointnudge.data.formats.containers import CONTAINERS
from pointnudge.data.layouts.array_keys import is_scene_folder, label_file, without_label_files
from pointnudge.data.layouts.array_reader import ArrayReader
from pointnudge.data.layouts.arrays import open_arrays
from pointnudge.data.layouts.listing import SPLITS, children, choose_splits, read_list
from pointnudge.data.layouts.outputs import without_exports
from pointnudge.data.layouts.places import class_level, places_of, split_lists
from pointnudge.data.layouts.releases import release_of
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
    if _holds_arrays(path):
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
    everything = list(_walk(folder, {folder.resolve()}))
    files, own = without_exports(without_label_files(list(filter(_is_data, everything))))
    lists = split_lists(folder, files)
    if not (files := [path for path in files if path not in lists]):
        raise PointnudgeError(f"{folder}: holds no file of a known type: {' '.join(SUFFIXES)}")
    arrays = [path for path in files if path.suffix.lower() != ".txt"]  # beside arrays, text is their paperwork
    if arrays and _are_one_set(arrays, folder) and (not lists or release_of(arrays[0])):
        return open_arrays(arrays, request).noting(*own)
    places = places_of(folder, files, lists)
    nested = {path: place for path, place in places.items() if place.folders}
    level, unnamed = class_level(nested.values()) if nested else (None, ())
    places = places if level is None else nested
    splits, notes = choose_splits({place.split for place in places.values()}, request.split)
    if skipped := [path.name for path in everything if not _is_data(path)] + [p.name for p in files if p not in places]:
        notes += (f"Skipped files of other types or outside the class folders: {listed(skipped, 3)}.",)
    sources = _opened([path for path, place in places.items() if place.split in splits], folder, request)
    if level is not None and request.labels is None:
        sources = _classified(sources, {path: place.folders[level] for path, place in places.items()})
    source = joined(list(sources.values()), folder).noting(*own, *unnamed, *notes)
    return replace(source, has_splits=any(place.split for place in places.values()))


def _are_one_set(files: list[Path], folder: Path) -> bool:
    """Whether the files are arrays side by side that each may hold many clouds: in `folder`, or a release's."""
    home = files[0].parent if release_of(files[0]) else folder
    arrays = all(path.suffix.lower() in CONTAINERS and path.parent == home for path in files)
    return arrays and all(path.suffix.lower() != ".npy" or release_of(path) or label_file(path) for path in files)


def _opened(files: list[Path], folder: Path, request: Request) -> dict[Path, Source]:
    """Each file's clouds, named by its path in `folder`. Files of several formats share one frame."""
    formats = {format_of(path).frame for path in files if not _holds_arrays(path)}
    request = replace(request, split="all", frame=request.frame or ("unit" if len(formats) > 1 else None))
    sources = {}
    for path in files:
        source, name = open_file(path, request), path.relative_to(folder).as_posix()
        entries = [replace(each, name=name if len(source) == 1 else f"{name}[{each.row}]") for each in source.entries]
        sources[path] = replace(source, entries=entries)
    return sources


def _classified(sources: dict[Path, Source], folders: dict[Path, str]) -> dict[Path, Source]:
    """The clouds labelled by their `folders`, unless that would overrule labels of their own."""
    classes, classified = tuple(sorted(set(folders.values()))), {}
    for path, source in sources.items():
        if len({entry.label for entry in source.entries}) > 1:
            raise PointnudgeError(f"{path}: has labels of its own, so its folder is no class; name one file or folder")
        if isinstance(reader := source.entries[0].fetch, ArrayReader) and reader.labels:
            return sources  # scenes, labelled per point
        entries = [replace(each, label=classes.index(folders[path]), target=None) for each in source.entries]
        classified[path] = replace(source, entries=entries, classes=classes, classes_assumed=False)
    return classified


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files under a folder, and its scenes of one array per field. Links are followed, but not in circles."""
    for path in children(folder):
        if not path.is_dir() or is_scene_folder(path):
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen | {path.resolve()})


def _holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS or path.is_dir()


def _is_data(path: Path) -> bool:
    paperwork = path.suffix.lower() == ".txt" and path.stem.lower() in _PAPERWORK
    return (path.suffix.lower() in SUFFIXES and not paperwork) or path.is_dir()
