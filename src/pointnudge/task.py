"""What a model is asked: what counts as right, how far it is from wrong, and what its rates count."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.errors import PointnudgeError

IGNORED = -100  # the label of a point that no rate or loss counts, as in PyTorch; any negative label does the same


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
    """One label per point. Points with a negative label are ignored."""

    name: str = "segmentation"
    model: str = "segmenter"
    unit: str = "points"
    per_point: bool = True
    audited: int = 4
    sampled: int = 8

    def counted(self, labels: Tensor, clouds: Clouds) -> Tensor:
        return valid_mask(clouds)[:, : labels.shape[1]] & (labels >= 0)

    def share(self, values: Tensor, labels: Tensor) -> Tensor:
        return torch.where(labels >= 0, values.float(), 0).sum(1) / (labels >= 0).sum(1).clamp(min=1)

    def margin(self, lead: Tensor, labels: Tensor, kappa: float | None) -> Tensor:
        """Summed over the points. Each flattens once it is wrong, so the effort goes to those that are still right."""
        return torch.where(labels >= 0, torch.asinh(functional.softplus(lead)), 0).sum(1)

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


@dataclass(frozen=True)
class PartSegmentation(Segmentation):
    """One label per point of an object, whose category decides which parts it can have."""

    name: str = "part segmentation"
    audited: int = 32
    sampled: int = 16
    parts: tuple[int, ...] = ()  # each part's category; left out, an object's parts are those labelled or predicted

    def statistics(self, labels: Tensor, predictions: Tensor, counted: Tensor, classes: int) -> Tensor:
        """As for any segmenter, with one more column: the sum of the objects' mean IoU, and their number."""
        categories = functional.pad(torch.tensor(self.parts, dtype=torch.long), (0, classes), value=-1)[:classes]
        total = torch.zeros(2, classes + 1, dtype=torch.float64)
        for truth, predicted, mask in zip(labels.cpu(), predictions.cpu(), counted.cpu(), strict=True):
            if mask.any():
                both, either = found = Segmentation.statistics(self, truth, predicted, mask, classes)
                own = torch.isin(categories, categories[truth[mask]]) & ((categories >= 0) | (either > 0))
                total[:, :-1] += found
                # As in ShapeNetPart's protocol, a part that is rightly absent counts as 1.
                total[:, -1] += torch.tensor([torch.where(either > 0, both / either, 1)[own].mean(), 1])
        return total

    def measures(self, statistics: Tensor) -> dict[str, float]:
        """Also the instance mIoU: the mean over the objects of the mean IoU of their category's parts."""
        instances = {"instance_miou": float(statistics[0, -1] / statistics[1, -1])}
        return Segmentation.measures(self, statistics[:, :-1]) | instances


CLASSIFICATION, SEGMENTATION = Task(), Segmentation()


def task_of(labels: Tensor, *declared: Task | None) -> Task:
    """The first task that a model or its data has `declared`. Otherwise the shape of `labels` decides."""
    return next(filter(None, declared), SEGMENTATION if labels.ndim == 2 else CLASSIFICATION)
