"""The schema of `results.audit["corruptions"]`."""

from typing import TypedDict

from pointnudge.evaluation.rows import StoredRate
from pointnudge.evaluation.scoreboard import Score, Scoreboard


class CorruptionAccuracy(TypedDict):
    name: str  # such as "modelnet-c/jitter"
    about: str  # what it does, in one sentence
    approximate: bool  # whether it stands in for a definition that needs more than the points
    accuracy: StoredRate  # over all severities
    severities: list[StoredRate]  # from 1 to 5


class CorruptionFindings(TypedDict):
    family: str
    severities_per_cloud: int  # of the five, at how many each cloud met each corruption
    clean_accuracy: StoredRate
    mean_accuracy: StoredRate  # over the corruptions that ran
    mce: Score | None  # ModelNet-C's mean corruption error, for ModelNet40's shapes and classes only
    relative_mce: Score | None
    corruptions: list[CorruptionAccuracy]
    not_run: dict[str, str]  # corruptions whose clouds the model refused, with its reason
    board: Scoreboard  # the same figures as a table
