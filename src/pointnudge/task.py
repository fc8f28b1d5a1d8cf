"""What a model is asked: what counts as right, how far it is from wrong, and what its rates count."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.errors import PointnudgeError


@dataclass(frozen=True)
class Task:
    """One label per example: classification. Other tasks override what differs."""

    name: str = "classification"
    model: str = "classifier"  # what such a model is called
    unit: str = "clouds"  # what its rates count
    per_point: bool = False  # whether labels and scores have an axis for the points
    audited: int = 256  # how many examples an audit draws by default
    sampled: int = 128  # how many examples the checks before an audit look at

    def check(self, labels: Tensor, scores: Tensor) -> None:
        """Raise unless `scores` are of the kind that `labels` need."""
        if scores.ndim != labels.ndim + 1:
            model, data = ("cloud", "point") if self.per_point else ("point", "cloud")
            raise PointnudgeError(f"the model gives scores per {model}, but the data has a label per {data}")

    def fitted(self, labels: Tensor, size: int) -> Tensor:
        """`labels` for clouds without their padding, which have `size` points."""
        return labels[:, :size] if self.per_point else labels

    def counted(self, labels: Tensor, clouds: Clouds) -> Tensor:
        """Which of `labels` the rates count."""
        return torch.ones_like(labels, dtype=torch.bool)

    def share(self, values: Tensor, labels: Tensor) -> Tensor:
        """One number per example (B,), from `values` that have the shape of its `labels`."""
        return values.float()

    def margin(self, lead: Tensor, labels: Tensor, kappa: float | None) -> Tensor:
        """The Carlini–Wagner loss per example: the label's `lead`, which stops falling at −kappa if that is given."""
        return lead if kappa is None else (lead + kappa).clamp(min=0)

    def statistics(self, labels: Tensor, predictions: Tensor, counted: Tensor, classes: int) -> Tensor:
        """What `measures` needs from some examples. The statistics of several batches are added up."""
        return torch.zeros(0)

    def measures(self, statistics: Tensor) -> dict[str, float]:
        """The task's own measures, beside the rates that every task has."""
        return {}


@dataclass(frozen=True)
class Segmentation(Task):
    """One label per point."""

    name: str = "segmentation"
    model: str = "segmenter"
    unit: str = "points"
    per_point: bool = True
    audited: int = 4
    sampled: int = 8

    def counted(self, labels: Tensor, clouds: Clouds) -> Tensor:
        return valid_mask(clouds)[:, : labels.shape[1]]

    def share(self, values: Tensor, labels: Tensor) -> Tensor:
        return values.float().mean(1)

    def margin(self, lead: Tensor, labels: Tensor, kappa: float | None) -> Tensor:
        """Summed over the points. Each flattens once it is wrong, so the effort goes to those that are still right."""
        return torch.asinh(functional.softplus(lead)).sum(1)

    def statistics(self, labels: Tensor, predictions: Tensor, counted: Tensor, classes: int) -> Tensor:
        """Per class, the sizes of the intersection and the union of labelled and predicted points: (2, K)."""
        labels, predictions = labels[counted], predictions[counted]
        both = labels[labels == predictions].bincount(minlength=classes)
        either = labels.bincount(minlength=classes) + predictions[predictions >= 0].bincount(minlength=classes) - both
        return torch.stack([both, either])

    def measures(self, statistics: Tensor) -> dict[str, float]:
        """The mean intersection over union of the classes that occur or are predicted."""
        both, either = statistics[:, statistics[1] > 0]
        return {"miou": float((both / either).mean())}


CLASSIFICATION, SEGMENTATION = Task(), Segmentation()


def task_of(labels: Tensor, *declared: Task | None) -> Task:
    """The first task that a model or its data has `declared`. Otherwise the shape of `labels` decides."""
    return next(filter(None, declared), SEGMENTATION if labels.ndim == 2 else CLASSIFICATION)
