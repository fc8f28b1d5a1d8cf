"""What counts as fooled, and the losses that lead there."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.errors import PointnudgeError
from pointnudge.task import CLASSIFICATION, Task

NO_PREDICTION = -1  # stands for scores that are not numbers


def predictions_of(scores: Tensor) -> Tensor:
    best, index = scores.max(-1)
    return torch.where(best.isfinite(), index, NO_PREDICTION)


@dataclass(frozen=True)
class Goal:
    """Leave `labels`, or reach `targets`. Both are (B,), or (B, N) for points, where negative labels are ignored."""

    labels: Tensor
    targets: Tensor | None = None
    task: Task = CLASSIFICATION

    def __getitem__(self, rows: Tensor) -> Goal:
        return Goal(self.labels[rows], None if self.targets is None else self.targets[rows], self.task)

    def fitted(self, size: int, device: torch.device) -> Goal:
        """This goal on `device`, for clouds that have `size` points without their padding."""
        targets = None if self.targets is None else self.task.fitted(self.targets, size).to(device)
        return Goal(self.task.fitted(self.labels, size).to(device), targets, self.task)

    def share(self, values: Tensor) -> Tensor:
        """One number per cloud, from one per label."""
        return self.task.share(values, self.labels)

    def check(self, scores: Tensor) -> None:
        """Raise unless the labels and targets suit a model that gave `scores`."""
        self.task.check(self.labels, scores)
        for name, values in (("label", self.labels), ("target", self.targets)):
            if values is not None and values.max() >= scores.shape[-1]:
                raise PointnudgeError(f"{name} {int(values.max())} is beyond the model's {scores.shape[-1]} classes")

    def met(self, predictions: Tensor) -> Tensor:
        if self.targets is not None:
            return (predictions == self.targets) & (self.labels >= 0)
        return (predictions != self.labels) & (predictions != NO_PREDICTION) & (self.labels >= 0)

    def _split(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The score of the label or target, and all scores with that one taken out."""
        index = (self.labels if self.targets is None else self.targets).clamp(min=0)[..., None]
        return scores.gather(-1, index)[..., 0], scores.scatter(-1, index, -torch.inf)

    def lead(self, scores: Tensor) -> Tensor:
        """By how much the model is not fooled, per label; negative once it is."""
        own, others = self._split(scores)
        lead = own - others.amax(-1)
        return lead if self.targets is None else -lead

    def margin(self, scores: Tensor, kappa: float | None = None) -> Tensor:
        """The loss to lower, per cloud: how far the model is from being fooled, down to −kappa if that is given."""
        return self.task.margin(self.lead(scores), self.labels, kappa)

    def cross_entropy(self, scores: Tensor) -> Tensor:
        """The loss to lower, per cloud: the target's cross-entropy, or minus the label's."""
        own, others = self._split(scores)
        entropy = self.share(functional.softplus(others.logsumexp(-1) - own))  # exact for confident models too
        return -entropy if self.targets is None else entropy
