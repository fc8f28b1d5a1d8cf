"""From verdicts on batches of clouds to rates and means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from pointnudge.attacks.noise import matched_noise
from pointnudge.evaluation.rows import MEANS, PerCloud, StoredRate
from pointnudge.goal import Goal
from pointnudge.metrics import Rate, Tally, rate, tallies, tally
from pointnudge.result import Result, optional_metrics
from pointnudge.task import Task
from pointnudge.victims.victim import Victim


class Judgement(NamedTuple):
    """A victim's verdicts on an attack's clouds, and on noise of the same size."""

    predictions: Tensor
    noise: Tensor
    loss: Tensor  # the cross-entropy of each cloud's labels
    classes: Tensor  # how many scores the victim gives


def judge(victim: Victim, result: Result, task: Task, seed: int) -> Judgement:
    verdict = victim.verdict(result.clouds, seed)
    goal = Goal(result.labels, task=task).fitted(result.points.shape[1], result.points.device)
    goal.check(verdict.scores)
    noise = victim.verdict(matched_noise(result, seed), seed) if result.changed.any() else verdict
    classes = torch.tensor(verdict.scores.shape[-1])
    return Judgement(verdict.predictions, noise.predictions, -goal.cross_entropy(verdict.scores), classes)


def stored(found: Rate) -> StoredRate:
    return cast(StoredRate, asdict(found))


class Totals:
    """Keeps a few numbers per cloud, so that the clouds themselves can be let go. `metrics` are optional ones."""

    def __init__(self, task: Task, metrics: Sequence[str] = ()) -> None:
        self.task, self._means = task, (*MEANS, *optional_metrics(metrics))
        self._counts: dict[str, list[int]] = defaultdict(list)
        self._totals: dict[str, list[int]] = defaultdict(list)
        self._values: dict[str, list[float]] = defaultdict(list)
        self._predictions: list[int] = []
        self._statistics: Tensor | None = None

    def __len__(self) -> int:
        return len(self._counts["accuracy"])

    def _count(self, counted: dict[str, Tally]) -> None:
        for name, (count, total) in counted.items():
            self._counts[name] += count.tolist()
            self._totals[name] += total.tolist()

    def add_predictions(self, labels: Tensor, counted: Tensor, predictions: Tensor, classes: int) -> None:
        """Count a batch towards the accuracy and the task's own measures."""
        self._count({"accuracy": tally(predictions == labels, counted)})
        found = self.task.statistics(labels, predictions, counted, classes)
        self._statistics = found if self._statistics is None else self._statistics + found
        self._predictions += () if self.task.per_point else predictions.tolist()

    def add_attack(self, result: Result, undefended: Tensor, before: Tensor, judged: Judgement) -> Tensor:
        """Count an attacked batch, given the predictions on its clean clouds without and with the defences.

        Returns how many labels of each cloud the attack turned from right to wrong.
        """
        goal = Goal(result.labels, result.targets, self.task)
        counted = self.task.counted(goal.labels, result.clean_clouds)
        attacked, noisy = (tallies(goal, counted, undefended, before, each) for each in judged[:2])
        self._count({"clean_accuracy": tally(before == goal.labels, counted)})
        self.add_predictions(goal.labels, counted, judged.predictions, int(judged.classes))
        self._count({name: each for name, each in attacked.items() if name != "accuracy"})
        self._count({f"noise_{name}": each for name, each in noisy.items()})
        for name in self._means:
            self._values[name] += (judged.loss if name == "loss" else result.measure(name)).tolist()
        return attacked["t_rans"][0]

    def rates(self) -> dict[str, Rate]:
        return {
            name: rate(name, (torch.tensor(counts), torch.tensor(self._totals[name])), self.task.unit)
            for name, counts in self._counts.items()
        }

    def means(self) -> dict[str, float | None]:
        """The means over the clouds and the task's own measures; None where one is not a number."""
        means = {name: float(np.mean(values)) for name, values in self._values.items()}
        if "queries" in means:
            spent = np.array(self._values["queries"])[np.array(self._counts["clean_accuracy"]) > 0]
            means["median_queries"] = float(np.median(spent)) if len(spent) else np.nan
        means |= {} if self._statistics is None else self.task.measures(self._statistics)
        return {name: value if np.isfinite(value) else None for name, value in means.items()}

    def per_cloud(self) -> PerCloud:
        return {
            "right": self._counts["accuracy"],
            "of": self._totals["accuracy"] if self.task.per_point else None,
            "prediction": None if self.task.per_point else self._predictions,
        }
