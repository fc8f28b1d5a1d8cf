"""Choosing among a source's clouds without reading them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointnudge.data.classes import CLASS_SETS, listed, plain, positions
from pointnudge.data.source import Source
from pointnudge.errors import PointnudgeError, unknown


def class_names(classes: str | Sequence[str]) -> tuple[str, ...]:
    """The names in a list, in a comma-separated string or in a known set such as "modelnet10"."""
    if isinstance(classes, str):
        classes = CLASS_SETS.get(plain(classes)) or [name.strip() for name in classes.split(",")]
    if len(set(map(plain, classes))) < len(classes):
        raise PointnudgeError(f"a class is named twice in {listed(classes)}")
    return tuple(classes)


def of_classes(source: Source, classes: Sequence[str]) -> Source:
    """The clouds of `classes`, numbered in that order. Targets survive only if all are among them."""
    if source.classes is None:
        raise PointnudgeError("classes cannot be chosen: the data has no class names")
    places = positions(classes, source.classes).tolist()
    if -1 in places:
        raise unknown("class", classes[places.index(-1)], source.classes)
    if places == list(range(len(source.classes))):
        return source
    if source.labels is None:
        raise PointnudgeError("classes cannot be chosen: the data has no label per cloud")
    numbers: dict[int | None, int] = {old: new for new, old in enumerate(places)}
    kept = [entry for entry in source.entries if entry.label in numbers]
    targeted = all(entry.target in numbers for entry in kept)
    if not targeted and kept[0].target is not None:
        source = source.noting("The stored targets were left out, as some are not among the chosen classes.")
    entries = [
        replace(entry, label=numbers[entry.label], target=numbers[entry.target] if targeted else None) for entry in kept
    ]
    names = tuple((source.classes or ())[place] for place in places)
    return replace(source, entries=entries, classes=names)


def drawn(source: Source, limit: int, seed: int) -> Source:
    """`limit` clouds at random, from each class in turn. A larger limit adds to a smaller one's draw."""
    if limit >= len(source):
        return source
    order = np.random.default_rng(seed).permutation(len(source))
    labels = source.labels
    if labels is not None:
        shuffled, turns = labels.numpy()[order], np.empty(len(order), np.int64)
        for label in np.unique(shuffled):
            turns[shuffled == label] = np.arange((shuffled == label).sum())
        order = order[np.argsort(turns, kind="stable")]
    entries = [source.entries[row] for row in np.sort(order[:limit])]
    how = "at random" if labels is None else "at random, evenly across classes"
    return replace(source, entries=entries).noting(f"Drew {limit:,} of {len(source):,} clouds {how}.")
