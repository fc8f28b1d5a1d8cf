"""The few clouds that a row keeps for an experiment's figures, as plain data."""

from typing import Any

import torch
from torch import Tensor

from pointnudge.evaluation.changes import Change
from pointnudge.result import Result


def class_name(classes: tuple[str, ...] | None, label: int) -> str:
    return "no answer" if label < 0 else classes[label] if classes and label < len(classes) else f"class {label}"


def _caption(result: Result, row: int, predictions: Tensor) -> str:
    if predictions.ndim == 0:
        return class_name(result.classes, int(predictions))
    labels = result.labels[row, : len(result.pair(row)[0])]
    return f"{(predictions[: len(labels)] == labels)[labels >= 0].float().mean():.1%} of points right"


def _side(points: Tensor, changed: Tensor, caption: str) -> dict[str, Any]:
    xyz = points[:, :3].double().round(decimals=4)
    return {"xyz": xyz.T.tolist(), "changed": changed.nonzero()[:, 0].tolist(), "caption": caption}


def example(result: Result, row: int, was: Tensor, now: Tensor, seen: Tensor | None = None) -> dict[str, Any]:
    """One cloud, with the labels that it `was` given and `now` gets. `seen` replaces the changed cloud."""
    before, after = result.pair(row)
    change = Change.between(before, after if seen is None else seen).drawable()
    return {
        "name": result.names[row] if result.names else str(row),
        "up": result.up,
        "before": _side(change.clean, torch.zeros(0), _caption(result, row, was)),
        "after": _side(change.points, change.moved & (seen is None), _caption(result, row, now)),
    }
