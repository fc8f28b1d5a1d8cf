"""What a network is trained to do: its loss, and the score that chooses the epoch. Here, to label."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.networks.architectures.pointnet import TNet
from pointnudge.task import IGNORED
from pointnudge.training.adversaries import Batch, perturbed
from pointnudge.training.augment import respaced, stretched, thinned, turned
from pointnudge.training.recipe import Recipe


def cut_to_shortest(data: Dataset, values: Tensor, rows: Tensor) -> Tensor:
    """`values` (M, N, ...) of some clouds, thinned to the shortest. Scans are often in spatial order, so evenly."""
    if data.lengths is None:
        return values[rows]
    lengths = data.lengths[rows, None]
    return values[rows[:, None], torch.arange(int(lengths.min())) * lengths // lengths.min()]


def accuracy(predictions: Tensor, labels: Tensor) -> Tensor:
    return (predictions == labels).sum() / (labels >= 0).sum().clamp(min=1)


class Objective(ABC):
    """Examples are named by their row in `data`."""

    measure: str  # what `score` means

    def __init__(self, data: Dataset, recipe: Recipe, device: torch.device) -> None:
        self.data, self.recipe, self.device = data, recipe, device

    def network_settings(self) -> dict[str, Any]:
        """The architecture's settings that follow from the data."""
        return {}

    def per_point(self, values: Tensor, rows: Tensor) -> Tensor:
        return cut_to_shortest(self.data, values, rows).to(self.device)

    def clouds(self, rows: Tensor, channels: int = 3) -> Tensor:
        return self.per_point(self.data.points[:, :, :channels], rows)

    def turned(self, points: Tensor) -> Tensor:
        return turned(points, self.data.up, self.data.channels) if self.recipe.turns else points

    @abstractmethod
    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        """The mean loss on augmented examples, with a share `resolution` of their points."""

    def score(self, network: Network, rows: Tensor) -> Tensor:
        """The mean score on held-out examples; higher is better."""
        return -self.loss(network, rows, 1.0)


class Classification(Objective):
    measure = "accuracy"
    label_axes = 1

    def __init__(self, data: Dataset, recipe: Recipe, device: torch.device) -> None:
        super().__init__(data, recipe, device)
        if data.labels is None or data.labels.ndim != self.label_axes:
            each = "cloud" if self.label_axes == 1 else "point"
            raise PointnudgeError(
                f"training {recipe.architecture or 'this model'} needs data with one label per {each}"
            )
        self.labels = torch.where(data.labels < 0, IGNORED, data.labels).to(device)
        if recipe.against:
            self.measure = f"mean of clean and attacked {self.measure}"

    def network_settings(self) -> dict[str, Any]:
        classes = len(self.data.classes) if self.data.classes else int(self.labels.max()) + 1
        return {"classes": classes, "channels": self.data.points.shape[2]}

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        """Augmented clouds, and their labels."""
        points = self.clouds(rows, channels)
        count = max(round(points.shape[1] * resolution), 1)
        if self.recipe.even is not None:
            points = respaced(points, count, self.recipe.even)
        elif resolution == 1 and self.recipe.thin and torch.rand(()) < 0.25:
            points = thinned(points, max(count * 3 // 4, 1), evenly=1.0)
        elif resolution < 1:
            points = thinned(points, count, 0.4)
        most = self.recipe.stretch if resolution == 1 else self.recipe.coarse_stretch
        return stretched(self.turned(points), most, (most - 1) * 0.4, self.data.channels), self.labels[rows]

    def held_out_examples(self, rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
        return self.turned(self.clouds(rows, channels)), self.labels[rows]

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points, labels = self.examples(rows, network.channels, resolution)
        scores = network(points.requires_grad_(bool(self.recipe.against)))
        loss = self._cross_entropy(scores, labels)
        if self.recipe.against:
            points, labels = self._attacked(network, points, labels, scores, resolution)
            loss = torch.lerp(self._cross_entropy(network(points), labels), loss, self.recipe.clean_weight)
        for module in network.modules():
            if isinstance(module, TNet) and module.penalty is not None:
                loss, module.penalty = loss + 0.001 * module.penalty, None
        return loss

    def score(self, network: Network, rows: Tensor) -> Tensor:
        points, labels = self.held_out_examples(rows, network.channels)
        if not self.recipe.against:
            return accuracy(network(points).argmax(-1), labels)
        with torch.enable_grad():
            scores = network(points.requires_grad_())
            attacked, their_labels = self._attacked(network, points, labels, scores, 1.0)
        return (accuracy(scores.argmax(-1), labels) + accuracy(network(attacked).argmax(-1), their_labels)) / 2

    def _cross_entropy(self, scores: Tensor, labels: Tensor) -> Tensor:
        each = scores.flatten(0, -2), labels.flatten()
        total = functional.cross_entropy(*each, reduction="sum", label_smoothing=self.recipe.smoothing)
        return total / (labels >= 0).sum().clamp(min=1)  # a scene may have no labelled point

    def _attacked(
        self, network: Network, points: Tensor, labels: Tensor, scores: Tensor, resolution: float
    ) -> tuple[Tensor, Tensor]:
        """The clouds and labels after one of the recipe's adversaries, drawn at random."""
        name, budget = list(self.recipe.against.items())[int(torch.randint(len(self.recipe.against), ()))]
        batch = Batch(network, points, labels, scores, self.data.channels[: points.shape[2]], resolution)
        return perturbed(batch, name, budget, self.recipe.steps)


class Segmentation(Classification):
    measure = "point accuracy"
    label_axes = 2

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        points, labels = self.held_out_examples(rows, channels)
        kept = torch.randperm(points.shape[1])[: max(round(points.shape[1] * resolution), 1)]
        return self.turned(points[:, kept]), labels[:, kept]

    def held_out_examples(self, rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
        return self.clouds(rows, channels), self.per_point(self.labels, rows)


class Voting(Classification):
    """Classifying the small random groups that the `vote` defence makes."""

    measure = "accuracy per group"

    def _groups(self, rows: Tensor, channels: int, size: int, count: int = 8) -> tuple[Tensor, Tensor]:
        points = self.clouds(rows, channels)
        index = torch.randint(points.shape[1], (len(points), count, size), device=points.device)
        return self.turned(ops.gather(points, index).flatten(0, 1)), self.labels[rows].repeat_interleave(count)

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        groups, labels = self._groups(rows, channels, int(torch.randint(8, 21, ())))
        return stretched(groups, 1.1, 0.02, self.data.channels), labels

    def held_out_examples(self, rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
        return self._groups(rows, channels, 14)
