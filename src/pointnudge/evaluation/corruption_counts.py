"""How many labels a victim gets right under each corruption and severity, cloud by cloud."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointnudge import progress
from pointnudge.clouds import Clouds, valid_mask
from pointnudge.corruptions import SEVERITIES, Corruption, corrupt
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.goal import Goal
from pointnudge.metrics import tally
from pointnudge.task import Task
from pointnudge.victims.victim import Victim


class Counts(NamedTuple):
    """The last axis of `clean` and `corrupted` holds how many labels were right, and how many count."""

    clean: np.ndarray  # (M, 2)
    corrupted: np.ndarray  # (M, corruptions, 5, 2); zeros where a cloud did not meet a severity
    refusals: np.ndarray  # (corruptions,): why the model would not take the clouds, or ""

    @classmethod
    def joined(cls, parts: Sequence[Counts]) -> Counts:
        clean, corrupted, refusals = zip(*parts, strict=True)
        reasons = [max(each) for each in zip(*refusals, strict=True)]
        return cls(np.concatenate(clean), np.concatenate(corrupted), np.array(reasons))


def _sizes(clouds: Dataset) -> list[int]:
    return valid_mask(Clouds(clouds.points, clouds.lengths)).sum(1).tolist()


def _right(victim: Victim, clouds: Dataset, task: Task, seed: int) -> np.ndarray:
    assert clouds.labels is not None
    points = Clouds(clouds.points, clouds.lengths)
    verdict = victim.verdict(points, seed)
    Goal(clouds.labels, task=task).check(verdict.scores)
    return np.stack(tally(verdict.predictions == clouds.labels, task.counted(clouds.labels, points)), 1)


def counted(
    victim: Victim, clouds: Dataset, task: Task, kinds: Sequence[type[Corruption]], meets: np.ndarray, seed: int
) -> Counts:
    """The counts for labelled `clouds`. `meets` (M, corruptions, 5) says which cloud meets which severity."""
    clean, corrupted = _right(victim, clouds, task, seed), np.zeros((*meets.shape, 2), int)
    refusals = [""] * len(kinds)
    with progress.task("Corrupting", int(meets.sum())) as advance:
        for number, kind in enumerate(kinds):
            for level, severity in enumerate(SEVERITIES):
                if not len(rows := np.flatnonzero(meets[:, number, level])):
                    continue
                changed = corrupt(before := clouds.take(rows), kind(severity=severity), seed=seed)
                try:
                    corrupted[rows, number, level] = _right(victim, changed, task, seed)
                except PointnudgeError as error:  # some models take one number of points only
                    if _sizes(changed) == _sizes(before):
                        raise
                    refusals[number] = str(error)
                advance(len(rows))
    return Counts(clean, corrupted, np.array(refusals))
