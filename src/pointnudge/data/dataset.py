"""Clouds in memory, with what is known about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pointnudge.channels import named
from pointnudge.clouds import Clouds, in_unit_sphere, unequal
from pointnudge.data.classes import check_labels, listed, positions
from pointnudge.errors import PointnudgeError
from pointnudge.task import IGNORED, Task

if TYPE_CHECKING:
    from pointnudge.data.source import Source

Indices = Sequence[int] | np.ndarray | Tensor | slice


def rows_of(indices: Indices, count: int) -> np.ndarray:
    """Positions, a mask or a slice, as positions among `count` rows."""
    if isinstance(indices, slice):
        return np.arange(*indices.indices(count))
    chosen = np.atleast_1d(indices.cpu().numpy() if isinstance(indices, Tensor) else np.asarray(indices))
    return np.arange(count)[chosen if chosen.size else slice(0)]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """M clouds of up to N points.

    Attributes:
        points: float32 (M, N, C), xyz first, padded with zeros.
        labels: int64 (M,), or (M, N) for segmentation, where a negative label is ignored; None if unlabelled.
        classes: the name of each label, if known.
        lengths: int64 (M,), each cloud's number of points; None when all have N.
        names: one name per cloud; its position by default.
        targets: int64 (M,), the target classes that came with the data, if any.
        frames: float64 (M, 4, 4); `frames[i] @ (x, y, z, 1)` is a point in its file's own coordinates.
        up: the up axis of `points`.
        notes: sentences for the user on what was assumed or changed while reading.
        channels: the name of each column of `points`. Left out, only what the values prove is named.
        task: what the labels ask of a model. Left out, their shape decides.
        frame: "unit" (y up, centred, in the unit sphere) or "file" (the coordinates as they came).
            Left out, the values decide.
        digests: for each cloud read from a file, a hash of it as stored, whatever the seed and frame; else "".
        origin: what `load_data` read, so that it can be read again in a model's frame. Changed copies have none.
    """

    points: Tensor
    labels: Tensor | None = None
    classes: tuple[str, ...] | None = None
    lengths: Tensor | None = None
    names: tuple[str, ...] = ()
    targets: Tensor | None = None
    frames: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 4)))
    up: str = "y"
    notes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    task: Task | None = None
    frame: str = ""
    digests: tuple[str, ...] = ()
    origin: "Source | None" = field(default=None, init=False)  # noqa: UP037 - unquoted, inspect.signature fails

    def __post_init__(self) -> None:
        for name, dtype in (
            ("points", torch.float32),
            *((each, torch.int64) for each in ("labels", "lengths", "targets")),
        ):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, torch.as_tensor(values, dtype=dtype, device="cpu").detach())
        if self.labels is not None and len(self.labels) != len(self):
            raise PointnudgeError(f"there are {len(self.labels)} labels for {len(self)} clouds")
        object.__setattr__(self, "channels", named(self.points, self.channels))
        if not self.frame:
            first = Clouds(self.points[:16], None if self.lengths is None else self.lengths[:16])
            is_unit = (
                self.up == "y" and first.points.ndim == 3 and first.points[..., 2:].numel() and in_unit_sphere(first)
            )
            object.__setattr__(self, "frame", "unit" if is_unit else "file")
        if not self.names:
            object.__setattr__(self, "names", tuple(map(str, range(len(self)))))
        if not len(self.frames):
            object.__setattr__(self, "frames", np.tile(np.eye(4), (len(self), 1, 1)))

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        labels = None if self.labels is None else tuple(self.labels.shape)
        classes = self.classes and len(self.classes)
        return f"Dataset(points={tuple(self.points.shape)}, {labels=}, {classes=}, up={self.up!r})"

    def take(self, indices: Indices) -> Dataset:
        """The clouds at `indices`, in that order, padded no further than the largest of them."""
        rows = rows_of(indices, len(self))
        lengths = None if self.lengths is None else self.lengths[rows]
        size = int(lengths.max()) if lengths is not None and len(rows) else self.points.shape[1]
        labels = None if self.labels is None else self.labels[rows]
        return replace(
            self,
            points=self.points[rows, :size],
            labels=labels[:, :size] if labels is not None and labels.ndim == 2 else labels,
            lengths=None if lengths is None else unequal(lengths),
            names=tuple(self.names[row] for row in rows),
            targets=None if self.targets is None else self.targets[rows],
            frames=self.frames[rows],
            digests=tuple(self.digests[row] for row in rows) if self.digests else (),
        )

    def relabelled(self, classes: Sequence[str] | None) -> Dataset:
        """The same clouds with labels and targets numbered as in a model's `classes`.

        Names match whatever their case, spaces and underscores. Where either side has no names,
        the numbers stay as they are.
        """
        if classes is None:
            return self
        return replace(
            self,
            labels=self._renumbered(self.labels, classes),
            targets=self._renumbered(self.targets, classes),
            classes=tuple(classes),
        )

    def _renumbered(self, labels: Tensor | None, classes: Sequence[str]) -> Tensor | None:
        if labels is None:
            return None
        if self.classes is None:
            check_labels(labels.cpu().numpy(), classes, per_point=labels.ndim == 2)
            return labels
        valid = labels >= 0
        if labels.ndim == 2 and self.lengths is not None:
            valid &= torch.arange(labels.shape[1], device=labels.device) < self.lengths[:, None]
        table = torch.from_numpy(positions(self.classes, classes)).to(labels.device)
        if lacking := [self.classes[label] for label in labels[valid].unique().tolist() if table[label] < 0]:
            raise PointnudgeError(
                f"the data has classes that the model lacks: {listed(lacking)}; the model has {listed(classes)}"
            )
        return torch.where(valid, table[labels.clamp(min=0)], torch.where(labels < 0, IGNORED, 0))
