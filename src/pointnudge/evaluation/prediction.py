"""A model's predictions on a whole data set, read in parts."""

from dataclasses import dataclass, field

from torch import Tensor

from pointnudge import progress
from pointnudge.clouds import Clouds, valid_mask
from pointnudge.detection import DETECTION, object_of
from pointnudge.evaluation.inputs import in_parts, task_for
from pointnudge.evaluation.mismatch import accuracy_warnings
from pointnudge.evaluation.objects import Data, examples_for
from pointnudge.evaluation.totals import Totals
from pointnudge.goal import Goal
from pointnudge.metrics import Rate
from pointnudge.task import Task
from pointnudge.victims.victim import Victim


@dataclass
class Predictions:
    task: Task
    classes: tuple[str, ...] | None
    names: list[str] = field(default_factory=list)
    predictions: list[Tensor] = field(default_factory=list)  # per cloud: its class, or one for each point
    boxes: list[list[float]] = field(default_factory=list)  # for a detector, each object's
    notes: list[str] = field(default_factory=list)
    accuracy: Rate | None = None  # None without labels
    measures: dict[str, float | None] = field(default_factory=dict)  # the task's own, such as mIoU

    @property
    def total(self) -> int:
        """How many predictions there are: one per cloud, or one per point."""
        return sum(each.numel() for each in self.predictions)


def predicted(victim: Victim, data: Data, seed: int = 0) -> Predictions:
    data = examples_for(victim, data)
    task = task_for(victim, data)
    found = Predictions(task, victim.classes or data.classes)
    totals = Totals(task)
    with progress.task("Predicting", len(data)) as advance:
        for part in in_parts(data):
            part = part.relabelled(victim.classes)
            clouds = Clouds(part.points, part.lengths)
            verdict = victim.verdict(clouds, seed)
            if part.labels is not None:
                Goal(part.labels, task=task).check(verdict.scores)
                counted = task.counted(part.labels, clouds)
                totals.add_predictions(part.labels, counted, verdict.predictions, verdict.scores.shape[-1])
            for predictions, mask in zip(verdict.predictions, valid_mask(clouds), strict=True):
                found.predictions.append(predictions[mask] if task.per_point else predictions)
            found.boxes += [object_of(each[:1])[0].tolist() for each in part.points if task == DETECTION]
            found.names += part.names
            found.notes += part.notes
            advance(len(part))
    if len(totals):
        found.accuracy, found.measures = totals.rates()["accuracy"], totals.means()
        found.notes += accuracy_warnings(victim, data, found.accuracy)
    found.notes += victim.notes
    return found
