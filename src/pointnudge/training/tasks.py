"""What a network is trained to do: its loss, and the score that chooses the epoch."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge.core.distances import chamfer
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.networks.pointnet import TNet
from pointnudge.training.augment import stretched, thinned, turned
from pointnudge.training.recipe import Recipe


class Task(ABC):
    """Examples are named by their row in `data`."""

    measure: str  # what `score` means

    def __init__(self, data: Dataset, recipe: Recipe, device: torch.device) -> None:
        self.data, self.recipe, self.device = data, recipe, device

    def network_settings(self) -> dict[str, Any]:
        """The architecture's settings that follow from the data."""
        return {}

    def clouds(self, rows: Tensor, channels: int = 3) -> Tensor:
        shortest = None if self.data.lengths is None else int(self.data.lengths[rows].min())
        return self.data.points[rows, :shortest, :channels].to(self.device)

    @abstractmethod
    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        """The mean loss on augmented examples, with a share `resolution` of their points."""

    def score(self, network: Network, rows: Tensor) -> Tensor:
        """The mean score on held-out examples; higher is better."""
        return -self.loss(network, rows, 1.0)


class Classification(Task):
    measure = "accuracy"
    label_axes = 1

    def __init__(self, data: Dataset, recipe: Recipe, device: torch.device) -> None:
        super().__init__(data, recipe, device)
        if data.labels is None or data.labels.ndim != self.label_axes:
            each = "cloud" if self.label_axes == 1 else "point"
            raise PointnudgeError(f"training {recipe.architecture} needs data with one label per {each}")
        self.labels = data.labels.to(device)

    def network_settings(self) -> dict[str, Any]:
        return {"classes": len(self.data.classes) if self.data.classes else int(self.labels.max()) + 1}

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        points = self.clouds(rows, channels)
        # Evenly spaced clouds can only be made by thinning, so a quarter of the full-size batches are thinned.
        if resolution == 1 and torch.rand(()) < 0.25:
            points = thinned(points, max(points.shape[1] * 3 // 4, 1), evenly=1.0)
        else:
            points = thinned(points, max(round(points.shape[1] * resolution), 1), 0.4 * (resolution < 1))
        return stretched(turned(points, self.data.up)), self.labels[rows]

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points, labels = self.examples(rows, network.channels, resolution)
        loss = functional.cross_entropy(network(points).flatten(0, -2), labels.flatten(), label_smoothing=0.2)
        for module in network.modules():
            if isinstance(module, TNet) and module.penalty is not None:
                loss = loss + 0.001 * module.penalty
        return loss

    def score(self, network: Network, rows: Tensor) -> Tensor:
        points = turned(self.clouds(rows, network.channels), self.data.up)
        return (network(points).argmax(-1) == self.labels[rows]).float().mean()


class Segmentation(Classification):
    measure = "point accuracy"
    label_axes = 2

    def network_settings(self) -> dict[str, Any]:
        return super().network_settings() | {"channels": self.data.points.shape[2]}

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        points = self.clouds(rows, channels)
        kept = torch.randperm(points.shape[1])[: max(round(points.shape[1] * resolution), 1)]
        return turned(points[:, kept], self.data.up), self.labels[rows][:, kept]

    def score(self, network: Network, rows: Tensor) -> Tensor:
        points = self.clouds(rows, network.channels)
        return (network(points).argmax(-1) == self.labels[rows, : points.shape[1]]).float().mean()


class Autoencoding(Task):
    measure = "negative Chamfer distance"

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points = turned(self.clouds(rows), self.data.up)
        rebuilt = network(thinned(points, round(points.shape[1] * resolution)))
        return (chamfer(rebuilt, points) + chamfer(points, rebuilt)).mean()


TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "segmentation": Segmentation,
    "autoencoding": Autoencoding,
}
