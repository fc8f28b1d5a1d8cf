"""What counts as fooled, and the losses that lead there."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.errors import PointnudgeError

NO_PREDICTION = -1  # stands for scores that are not numbers


def predictions_of(scores: Tensor) -> Tensor:
    best, index = scores.max(-1)
    return torch.where(best.isfinite(), index, NO_PREDICTION)


def per_cloud(values: Tensor) -> Tensor:
    """A segmenter's values (B, N) averaged over the points; a classifier's (B,) as they are."""
    return values.float() if values.ndim == 1 else values.float().mean(1)


@dataclass(frozen=True)
class Goal:
    """Leave `labels`, or reach `targets`. Both are (B,), or (B, N) for segmentation."""

    labels: Tensor
    targets: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> "Goal":
        return Goal(self.labels[rows], None if self.targets is None else self.targets[rows])

    @property
    def segments(self) -> bool:
        return self.labels.ndim == 2

    def check(self, scores: Tensor) -> None:
        """Raise unless the labels and targets suit a model that gave `scores`."""
        if scores.ndim != self.labels.ndim + 1:
            model, data = ("cloud", "point") if self.segments else ("point", "cloud")
            raise PointnudgeError(f"the model gives scores per {model}, but the data has a label per {data}")
        for name, values in (("label", self.labels), ("target", self.targets)):
            if values is not None and values.max() >= scores.shape[-1]:
                raise PointnudgeError(f"{name} {int(values.max())} is beyond the model's {scores.shape[-1]} classes")

    def met(self, predictions: Tensor) -> Tensor:
        if self.targets is not None:
            return predictions == self.targets
        return (predictions != self.labels) & (predictions != NO_PREDICTION)

    def _split(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The score of the label or target, and all scores with that one taken out."""
        index = (self.labels if self.targets is None else self.targets)[..., None]
        return scores.gather(-1, index)[..., 0], scores.scatter(-1, index, -torch.inf)

    def lead(self, scores: Tensor) -> Tensor:
        """By how much the model is not fooled, per label; negative once it is."""
        own, others = self._split(scores)
        lead = own - others.amax(-1)
        return lead if self.targets is None else -lead

    def margin(self, scores: Tensor, kappa: float | None = None) -> Tensor:
        """The Carlini–Wagner loss per cloud: the lead, which stops falling at −kappa if that is given.

        A segmenter's is summed over the points. Each flattens smoothly once it is wrong, whatever `kappa`,
        so that the effort goes to the points that are still right.
        """
        lead = self.lead(scores)
        if self.segments:
            return torch.asinh(functional.softplus(lead)).sum(1)
        return lead if kappa is None else (lead + kappa).clamp(min=0)

    def cross_entropy(self, scores: Tensor) -> Tensor:
        """The loss to lower, per cloud: the target's cross-entropy, or minus the label's."""
        own, others = self._split(scores)
        entropy = per_cloud(functional.softplus(others.logsumexp(-1) - own))  # exact for confident models too
        return -entropy if self.targets is None else entropy
