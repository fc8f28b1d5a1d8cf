"""Choosing among a source's clouds without reading them."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from pointnudge.data.classes import CLASS_SETS, MODELNET40, check_labels, listed, plain, positions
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
    """The clouds of `classes`, numbered in that order; the data may lack some. Labels without names take these."""
    labels, own = source.labels, source.classes
    if own is None or source.classes_assumed:
        own = own or (MODELNET40 if labels is not None and labels.max() == len(MODELNET40) - 1 else ())
        if (positions(classes, own) < 0).any():
            if labels is not None:
                check_labels(labels.numpy(), classes)
            return replace(source, classes=tuple(classes), classes_assumed=False)
    places = positions(classes, own).tolist()
    if places == list(range(len(own))):
        return replace(source, classes=own)
    if labels is None:
        raise PointnudgeError("classes cannot be chosen: the data has no label per cloud")
    others = [name for place, name in enumerate(own) if place not in places]
    lacking = [name for name, place in zip(classes, places, strict=True) if place < 0]
    for name in lacking:
        if len(lacking) == len(classes) or get_close_matches(name, others, cutoff=0.8):
            raise unknown("class", name, others)
    if lacking:
        source = source.noting(f"The data has no clouds of {listed(lacking)}.")
    numbers: dict[int | None, int] = {old: new for new, old in enumerate(places)}
    kept = [entry for entry in source.entries if entry.label in numbers]
    if not kept:
        raise PointnudgeError(f"the data has no clouds of {listed(classes)}")
    if len(kept) < len(source):
        source = source.noting(f"Kept the {len(kept):,} of {len(source):,} clouds that are of the chosen classes.")
    targeted = all(entry.target in numbers for entry in kept)
    if not targeted and kept[0].target is not None:
        source = source.noting("The stored targets were left out, as some are not among the chosen classes.")
    entries = [
        replace(entry, label=numbers[entry.label], target=numbers[entry.target] if targeted else None) for entry in kept
    ]
    names = tuple(own[place] if place >= 0 else name for name, place in zip(classes, places, strict=True))
    return replace(source, entries=entries, classes=names)


def drawn(source: Source, limit: int, seed: int, balanced: bool = False) -> Source:
    """`limit` clouds at random, each class in proportion to its size or, if `balanced`, as often as the others.

    A larger limit adds to a smaller one's draw.
    """
    if limit < 1:
        raise PointnudgeError(f"limit must be at least 1, not {limit}")
    if limit >= len(source):
        return source
    rng = np.random.default_rng(seed)
    order, labels, how = rng.permutation(len(source)), source.labels, ""
    if labels is not None:
        _, kinds, sizes = np.unique(labels.numpy()[order], return_inverse=True, return_counts=True)
        turns = np.empty(len(order))  # each cloud's place within its class
        turns[np.argsort(kinds, kind="stable")] = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes)
        if not balanced:  # the random start gives a class too small for one cloud its fair chance
            turns = (turns + rng.random(len(sizes))[kinds]) / sizes[kinds]
        order = order[np.argsort(turns, kind="stable")]
        how = ", evenly across classes" if balanced else ", each class in proportion"
    entries = [source.entries[row] for row in np.sort(order[:limit])]
    chosen = replace(source, entries=entries, pool=source.pool or source.entries)
    return chosen.noting(f"Drew {limit:,} of {len(source):,} clouds at random{how}.")
