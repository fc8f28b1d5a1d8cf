"""What a network is trained to do: its loss, and the score that chooses the epoch. Here, to label."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops, progress
from pointnudge.attacks import attack
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.networks.architectures.pointnet import TNet
from pointnudge.training.augment import stretched, thinned, turned
from pointnudge.training.recipe import Recipe
from pointnudge.victims.victim import Victim


class Objective(ABC):
    """Examples are named by their row in `data`."""

    measure: str  # what `score` means

    def __init__(self, data: Dataset, recipe: Recipe, device: torch.device) -> None:
        self.data, self.recipe, self.device = data, recipe, device

    def network_settings(self) -> dict[str, Any]:
        """The architecture's settings that follow from the data."""
        return {}

    def per_point(self, values: Tensor, rows: Tensor) -> Tensor:
        """`values` (M, N, ...) of some clouds, thinned to the shortest. Scans are often in spatial order, so evenly."""
        if self.data.lengths is None:
            return values[rows].to(self.device)
        lengths = self.data.lengths[rows, None]
        return values[rows[:, None], torch.arange(int(lengths.min())) * lengths // lengths.min()].to(self.device)

    def clouds(self, rows: Tensor, channels: int = 3) -> Tensor:
        return self.per_point(self.data.points[:, :, :channels], rows)

    @abstractmethod
    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        """The mean loss on augmented examples, with a share `resolution` of their points."""

    def score(self, network: Network, rows: Tensor) -> Tensor:
        """The mean score on held-out examples; higher is better."""
        return -self.loss(network, rows, 1.0)


class Classification(Objective):
    measure = "accuracy"
    label_axes = 1
    smoothing = 0.2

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
        most = self.recipe.stretch if resolution == 1 else 1.25
        return stretched(turned(points, self.data.up), most, (most - 1) * 0.4), self.labels[rows]

    def loss(self, network: Network, rows: Tensor, resolution: float) -> Tensor:
        points, labels = self.examples(rows, network.channels, resolution)
        if self.recipe.adversary is not None:
            points = self._half_attacked(network, points, labels, self.recipe.adversary)
        loss = functional.cross_entropy(
            network(points).flatten(0, -2), labels.flatten(), label_smoothing=self.smoothing
        )
        for module in network.modules():
            if isinstance(module, TNet) and module.penalty is not None:
                loss = loss + 0.001 * module.penalty
        return loss

    def _half_attacked(self, network: Network, points: Tensor, labels: Tensor, spec: str) -> Tensor:
        half = len(points) // 2
        with progress.shown_by(None):
            attacked = attack(Victim(network), points[:half], labels[:half], spec, budget=self.recipe.budget).points
        if attacked.shape[1] != points.shape[1]:  # attacks that add or remove points: repeat some to even out
            size = max(attacked.shape[1], points.shape[1])
            attacked, points = (each[:, torch.arange(size) % each.shape[1]] for each in (attacked, points))
        return torch.cat([attacked, points[half:]])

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
        return turned(points[:, kept], self.data.up), self.per_point(self.labels, rows)[:, kept]

    def score(self, network: Network, rows: Tensor) -> Tensor:
        points = self.clouds(rows, network.channels)
        return (network(points).argmax(-1) == self.per_point(self.labels, rows)).float().mean()


class Voting(Classification):
    """Classifying the small random groups that the `vote` defence makes."""

    measure = "accuracy per group"
    smoothing = 0.0

    def _groups(self, points: Tensor, rows: Tensor, count: int, size: int) -> tuple[Tensor, Tensor]:
        index = torch.randint(points.shape[1], (len(points), count, size), device=points.device)
        return ops.gather(points, index).flatten(0, 1), self.labels[rows].repeat_interleave(count)

    def examples(self, rows: Tensor, channels: int, resolution: float) -> tuple[Tensor, Tensor]:
        groups, labels = self._groups(self.clouds(rows, channels), rows, 8, int(torch.randint(8, 21, ())))
        return stretched(turned(groups, self.data.up), 1.1, 0.02), labels

    def score(self, network: Network, rows: Tensor) -> Tensor:
        groups, labels = self._groups(turned(self.clouds(rows, network.channels), self.data.up), rows, 8, 14)
        return (network(groups).argmax(1) == labels).float().mean()
