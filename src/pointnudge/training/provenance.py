"""Which clouds a model was fitted to, and keeping others aside to judge it on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.data import Dataset, Source
from pointnudge.data.prepare import digest_of
from pointnudge.data.source import Data
from pointnudge.errors import PointnudgeError
from pointnudge.victims.victim import Victim

HELD_OUT = 0.2  # of data that has no test split
_DIGITS = 12  # of each hash: among a million clouds, one chance in 300 of a single false match
_READ_AT_ONCE = 256


class FittedToAll(PointnudgeError):
    """No cloud of the data is new to the model."""


def _keys(data: Dataset | Source) -> list[tuple[str, ...]]:
    """Hashes that name each cloud: first of its points as stored in their file, if it has one, then as prepared."""
    if isinstance(data, Source):
        parts = (data.read(slice(first, first + _READ_AT_ONCE)) for first in range(0, len(data), _READ_AT_ONCE))
        return [keys for part in parts for keys in _keys(part)]
    sizes = valid_mask(Clouds(data.points, data.lengths)).sum(1).tolist()
    prepared = [digest_of(cloud[:size].numpy()) for cloud, size in zip(data.points, sizes, strict=True)]
    stored = data.digests or prepared
    return [tuple(key[:_DIGITS] for key in pair if key) for pair in zip(stored, prepared, strict=True)]


def _known(record: dict[str, Any] | None) -> set[str]:
    return set(record["clouds"].split()) if record else set()


def record_of(data: Dataset, earlier: dict[str, Any] | None = None) -> dict[str, Any]:
    """What `Network.trained_on` holds after training on `data`, for a model whose record was `earlier`."""
    return {"clouds": " ".join(sorted(_known(earlier).union(*_keys(data))))}


def rows_outside(record: dict[str, Any] | None, data: Dataset | Source) -> list[int]:
    """The positions of the clouds that `record` does not name."""
    if not (known := _known(record)):
        return list(range(len(data)))
    return [row for row, keys in enumerate(_keys(data)) if known.isdisjoint(keys)]


def unseen(victim: Victim, data: Data) -> Data:
    """The part of `data` that the model was not fitted to, with a note if that is not all of it.

    Clouds are recognised by their content, whatever their path and whichever of their points were drawn.
    Only `train` and `harden` record what they fit to; for any other model this is `data` itself.

    Raises:
        FittedToAll: if no cloud is left.
    """
    rows = rows_outside(victim.trained_on, data)
    if len(rows) == len(data):
        return data
    if not rows:
        raise FittedToAll(f"{victim.name} was trained on all {len(data):,} of these clouds: give it others")
    note = f"Left out the {len(data) - len(rows):,} of {len(data):,} clouds that {victim.name} was trained on."
    return _noted(data.take(rows), note)


def _noted(data: Data, note: str) -> Data:
    return replace(data, notes=(*data.notes, note))


def held_out(data: Dataset) -> tuple[Dataset, Dataset]:
    """`data` as a part to train on and a part to judge on. Copies of a cloud stay together.

    Each class gives its share, and keeps at least one cloud for training.
    """
    one_label = data.labels is not None and data.labels.ndim == 1
    labels = data.labels.tolist() if data.labels is not None and one_label else [0] * len(data)
    names = [keys[0] for keys in _keys(data)]
    by_class = defaultdict(set)
    for label, name in zip(labels, names, strict=True):
        by_class[label].add(name)
    aside: set[str] = set()
    for members in by_class.values():  # hashes in order are a shuffle that no path or seed changes
        aside.update(sorted(members)[: min(max(round(HELD_OUT * len(members)), 1), len(members) - 1)])
    mask = torch.tensor([name in aside for name in names])
    if not aside:
        return _noted(data, "The data has too few different clouds to hold out any for audits."), data.take(mask)
    note = f"Held out {int(mask.sum()):,} of the {len(data):,} clouds for audits, as the data has no test split."
    return _noted(data.take(~mask), note), data.take(mask)


def apart(victim: Victim, data: Dataset, test: Dataset | None) -> tuple[Dataset, Dataset]:
    """Clouds on which to fine-tune `victim`, and others on which to judge it: `test`, unless that is mostly `data`."""
    if test is not None and 2 * len(rows_outside(record_of(data), test)) > len(test):
        return data.take(rows_outside(record_of(test), data)), test
    new = rows_outside(victim.trained_on, data)
    if 0 < len(new) <= len(data) // 2:  # what its training held out
        return data.take(sorted(set(range(len(data))) - set(new))), data.take(new)
    aside = held_out(unseen(victim, data))[1]
    if not len(aside):
        raise PointnudgeError(f"{len(data)} clouds are too few to hold out some for an audit")
    note = (
        f"Held out {len(aside):,} of the {len(data):,} clouds for the audits, as the data has no test split. "
        "If the model was first trained on them, its accuracies are higher than on new clouds."
    )
    return _noted(data.take(rows_outside(record_of(aside), data)), note), aside
