"""Clouds before and after, as plain data for a page."""

from typing import Any

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.result import Result

_MOST = 4096  # points drawn of one cloud


def class_name(classes: tuple[str, ...] | None, label: int) -> str:
    return "no answer" if label < 0 else classes[label] if classes and label < len(classes) else f"class {label}"


def _drawn(xyz: Tensor, changed: Tensor, labels: Tensor | None) -> dict[str, Any]:
    order = torch.randperm(len(xyz), generator=torch.Generator().manual_seed(0))
    rows = order[(~changed[order]).byte().argsort(stable=True)[:_MOST]].sort().values
    return {
        "xyz": xyz[rows].double().round(decimals=4).T.tolist(),
        "changed": changed[rows].nonzero()[:, 0].tolist(),
        "labels": None if labels is None else labels[: len(xyz)][rows].tolist(),
    }


def example(result: Result, row: int, was: Tensor, now: Tensor, seen: Tensor | None = None) -> dict[str, Any]:
    """One cloud, with the labels that it `was` given and `now` gets. `seen` replaces the changed cloud."""
    before, after = (cloud[:, :3] for cloud in result.pair(row))
    marked = result.shifts(row) > 0
    if seen is not None:
        after, marked = seen[:, :3], torch.zeros(len(seen), dtype=torch.bool)
    gone = (before != after[ops.nearest(before[None], after[None], 1)[0, :, 0]]).any(1) & (seen is None)
    segments = now.ndim == 1
    if segments:
        labels = result.labels[row, : len(before)]
        captions = [f"{(each[: len(labels)] == labels).float().mean():.1%} of points right" for each in (was, now)]
    else:
        captions = [class_name(result.classes, int(each)) for each in (was, now)]
    return {
        "name": result.names[row] if result.names else str(row),
        "up": result.up,
        "before": _drawn(before, gone, was if segments else None) | {"caption": captions[0]},
        "after": _drawn(after, marked, now if segments else None) | {"caption": captions[1]},
        "legend": [[n, class_name(result.classes, n)] for n in torch.cat([was, now]).unique().tolist()]
        if segments
        else [],
        "changed": int(result.changed[row]),
        "max_shift": float(result.max_shift[row]),
        "l2": float(result.l2[row]),
    }
