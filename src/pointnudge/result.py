"""The outcome of an attack, and its file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnudge.archives import read_arrays, write_arrays
from pointnudge.budget import origins
from pointnudge.channels import named
from pointnudge.clouds import Clouds, padded, unequal, valid_mask
from pointnudge.data import Dataset, write_ply
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.imperceptibility import IMPERCEPTIBILITY
from pointnudge.surface import Surface

FORMAT_VERSION = 1
DISTORTIONS = ("l2", "max_shift", "max_coordinate", "changed", "chamfer", "hausdorff")
COSTS = ("queries", "gradients")
OPTIONAL = (*IMPERCEPTIBILITY, "seconds")  # costly, or different in every run, so reported only when asked for

# The names that IF-Defense's and AOF's files use. Other fields are stored under their own.
_KEYS = {
    "points": "test_pc",
    "clean": "ori_pc",
    "labels": "test_label",
    "targets": "target_label",
    "lengths": "test_lengths",
    "clean_lengths": "ori_lengths",
}


def optional_metrics(names: Iterable[str]) -> tuple[str, ...]:
    """`names` once each, or an error for one that is not among `OPTIONAL`."""
    names = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in names:
        if name not in OPTIONAL:
            raise unknown("metric", name, OPTIONAL)
    return names


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """One entry per cloud. For a segmenter, labels, predictions and success have one per point."""

    points: Tensor
    clean: Tensor
    labels: Tensor
    predictions: Tensor  # a fresh verdict on `points`
    success: Tensor  # predictions ≠ labels, or = targets; so also true where the model was wrong already
    queries: Tensor  # passes through the victim, the verdict included
    gradients: Tensor  # backward passes
    l2: Tensor
    max_shift: Tensor  # the largest distance that a point moved
    max_coordinate: Tensor
    changed: Tensor  # points moved, added or removed
    chamfer: Tensor  # mean squared distance to the other cloud, summed over both directions
    hausdorff: Tensor  # the largest such squared distance
    targets: Tensor | None = None
    lengths: Tensor | None = None
    clean_lengths: Tensor | None = None
    clean_predictions: Tensor | None = None  # the verdict on `clean`, where it was asked for
    seconds: Tensor | None = None  # each cloud's share of the time that its batch took
    attack: str = ""
    budget: str = ""
    notes: tuple[str, ...] = ()
    # What is known of the clouds, for showing and exporting them.
    classes: tuple[str, ...] | None = None
    names: tuple[str, ...] | None = None
    up: str = "y"
    frames: Tensor | None = None
    channels: tuple[str, ...] | None = None
    _measured: dict[str, Tensor] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        fooled = f"{self.success[self.labels >= 0].float().mean():.1%}"
        return f"Result({self.attack}, {len(self)} clouds, success {fooled}, mean L2 {self.l2.mean():.3g})"

    @property
    def clouds(self) -> Clouds:
        return Clouds(self.points, self.lengths)

    @property
    def clean_clouds(self) -> Clouds:
        return Clouds(self.clean, self.clean_lengths)

    def pair(self, row: int) -> tuple[Tensor, Tensor]:
        """One cloud before and after, without padding."""
        return self.clean[row][valid_mask(self.clean_clouds)[row]], self.points[row][valid_mask(self.clouds)[row]]

    def shifts(self, row: int) -> Tensor:
        """How far each point of one changed cloud is from where it came from."""
        before, after = (cloud[None, :, :3] for cloud in self.pair(row))
        return (after - origins(after, before))[0].norm(dim=1)

    def measure(self, name: str) -> Tensor:
        """Any metric by name, per cloud. The costly ones, such as "curvature" and "emd", are computed on first use.

        NaN stands for a value that does not exist, such as the curvature of a single point.
        """
        if name not in (known := (*DISTORTIONS, *COSTS, *OPTIONAL)):
            raise unknown("metric", name, known)
        if name not in IMPERCEPTIBILITY:
            return torch.full_like(self.l2, torch.nan) if getattr(self, name) is None else getattr(self, name)
        if name not in self._measured:
            channels, pairs = named(self.clean, self.channels), map(self.pair, range(len(self)))
            self._measured[name] = torch.cat(
                [
                    IMPERCEPTIBILITY[name](after[None, :, :3].contiguous(), Surface(before[None], channels))
                    for before, after in pairs
                ]
            )
        return self._measured[name]

    def updated(self, rows: Tensor, new: Result, chosen: Tensor) -> Result:
        """This result after `new` attacked its `rows` again: those `chosen` (a mask) are replaced, and costs add up."""
        changes: dict[str, Any] = {
            name: self.measure(name).index_add(0, rows, new.measure(name)) for name in (*COSTS, "seconds")
        }
        for name in ("predictions", "success", *DISTORTIONS):
            old, fresh = getattr(self, name), getattr(new, name)[chosen]
            changes[name] = old.index_copy(0, rows[chosen], padded(fresh, old.shape[1]) if old.ndim > 1 else fresh)
        size = max(self.points.shape[1], new.points.shape[1])
        points = padded(self.points, size).index_copy(0, rows[chosen], padded(new.points[chosen], size))
        lengths = valid_mask(self.clouds).sum(1).index_copy(0, rows[chosen], valid_mask(new.clouds).sum(1)[chosen])
        notes = tuple(sorted({*self.notes, *new.notes}))
        changes |= {"attack": new.attack, "budget": new.budget}
        return replace(self, points=points[:, : int(lengths.max())], lengths=unequal(lengths), notes=notes, **changes)

    def described(self, data: Dataset) -> Result:
        """This result with the class names, cloud names and frames of the data it was made from."""
        return replace(self, classes=data.classes, names=data.names, up=data.up, frames=torch.tensor(data.frames))

    def arrays(self, metrics: Sequence[str] = ()) -> dict[str, np.ndarray]:
        stored = [each.name for each in fields(self) if each.init and each.name not in OPTIONAL]
        values = {_KEYS.get(name, name): getattr(self, name) for name in stored}
        values |= {name: self.measure(name) for name in optional_metrics(metrics)}
        return {
            key: value.cpu().numpy() if isinstance(value, Tensor) else np.array(value, dtype=str)
            for key, value in values.items()
            if value is not None
        } | {"format_version": np.array(FORMAT_VERSION)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Result:
        values: dict[str, Any] = {}
        for each in fields(cls):
            if (array := arrays.get(_KEYS.get(each.name, each.name))) is not None:
                is_text = array.dtype.kind == "U"
                values[each.name] = (
                    (tuple(array.tolist()) if array.ndim else str(array)) if is_text else torch.tensor(array)
                )
        if "seconds" in values and not values["seconds"].ndim:  # a run folder stores one figure for a whole shard
            values["seconds"] = torch.full_like(values["l2"], float(values["seconds"]) / len(values["l2"]))
        return cls(**values)

    def save(self, path: str | Path, *, metrics: Sequence[str] = ()) -> None:
        """Write an npz file that `load`, `load_data` and the field's scripts all read, with any optional `metrics`."""
        write_arrays(Path(path), self.arrays(metrics))

    @classmethod
    def load(cls, path: str | Path) -> Result:
        arrays = read_arrays(Path(path))
        if "format_version" not in arrays:
            raise PointnudgeError(f"{path}: not a result of pointnudge's; it has {', '.join(arrays)}")
        if arrays["format_version"] > FORMAT_VERSION:
            raise PointnudgeError(f"{path}: written by a later pointnudge; upgrade to read it")
        return cls.from_arrays(arrays)

    def write_ply(self, path: str | Path, row: int = 0) -> None:
        """Write one changed cloud in its file's own coordinates, with each point's `shift` beside it."""
        frame = torch.eye(4) if self.frames is None else self.frames[row]
        write_ply(
            path,
            self.pair(row)[1],
            frame=frame,
            extra={"shift": self.shifts(row) * float(frame[:3, 0].norm())},
        )
