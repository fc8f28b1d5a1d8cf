"""A model's predictions on a whole data set, read in parts."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.core import Clouds, Goal, Victim
from pointnudge.core.clouds import real
from pointnudge.core.rates import Rate, mean_iou, overlaps
from pointnudge.data import Dataset, Source
from pointnudge.experiments.inputs import in_parts
from pointnudge.experiments.probes import doubts


@dataclass
class Predictions:
    classes: tuple[str, ...] | None
    names: list[str] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)  # per cloud: its class, or one for each point
    notes: list[str] = field(default_factory=list)
    accuracy: Rate | None = None  # None without labels
    miou: float | None = None

    @property
    def total(self) -> int:
        """How many predictions there are: one per cloud, or one per point."""
        return sum(each.numel() for each in self.predictions)


def predicted(victim: Victim, data: Dataset | Source, seed: int = 0) -> Predictions:
    found = Predictions(victim.classes or data.classes)
    right, overlap = [], []
    with progress.task("Predicting", len(data)) as advance:
        for part in in_parts(data):
            part = part.relabelled(victim.classes)
            clouds = Clouds(part.points, part.lengths)
            verdict = victim.verdict(clouds, seed)
            if part.labels is not None:
                Goal(part.labels).check(verdict.scores)
            for row, (predictions, mask) in enumerate(zip(verdict.predictions, real(clouds), strict=True)):
                keep = mask if predictions.ndim else ...
                found.predictions.append(predictions[keep])
                if part.labels is not None:
                    right.append(int((predictions == part.labels[row])[keep].sum()))
                    if predictions.ndim:
                        overlap.append(overlaps(part.labels[row][mask], predictions[mask], verdict.scores.shape[-1]))
            found.names += part.names
            found.notes += part.notes
            advance(len(part))
    if right:
        sizes = torch.tensor([each.numel() for each in found.predictions])
        found.accuracy = Rate.over(torch.tensor(right), sizes, "points" if overlap else "clouds")
        found.notes += doubts(victim, data, found.accuracy)
    found.miou = mean_iou(torch.stack(overlap).sum(0)) if overlap else None
    return found
