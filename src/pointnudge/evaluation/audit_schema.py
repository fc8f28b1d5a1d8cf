"""The schema of `results.audit`."""

from typing import Any, Literal, NotRequired, TypedDict

from pointnudge.evaluation.corruption_schema import CorruptionFindings
from pointnudge.evaluation.rows import StoredRate


class Level(TypedDict):
    """All threats together, up to one level."""

    name: str
    budgets: dict[str, str]  # by the rows' `kind`
    worst_case: StoredRate  # each cloud gets the worst of all attacks up to this level
    certified: StoredRate | None  # a proved floor against the level's few moved points


class ThreatLevel(TypedDict):
    level: str
    budget: str  # as in the rows, such as "points=3, radius=0.25"
    described: str  # the same in words
    size: float  # its place on the threat's axis
    accuracy: StoredRate  # each cloud gets the worst of this threat's attacks up to this level
    noise: StoredRate  # the accuracy under random changes of the same size
    certified: StoredRate | None


class HalfLost(TypedDict):
    """The budget at which half of the clean accuracy is gone."""

    size: float  # on the threat's axis; interpolated between the levels
    relation: Literal["at", "below", "above"]  # "below" the smallest budget that ran, or "above" the largest
    described: str  # such as "about 2 points"


class ThreatAbout(TypedDict):
    name: str
    title: str  # what happens to a cloud, in plain words
    attacker: str  # what the attacker has, such as "the model's gradients"


class ThreatFindings(ThreatAbout):
    kind: str  # shared by threats with the same budgets
    axis: str  # what `size` measures, such as "points moved"
    levels: list[ThreatLevel]
    half: HalfLost


class WeakClass(TypedDict):
    name: str
    right: int  # clouds that the model had right
    fallen: dict[str, int]  # by level
    into: list[str]  # the commonest wrong answers


class Advice(TypedDict):
    text: str
    command: str  # complete: a shell command, or a Python call for an audit made in Python


class AuditedTask(TypedDict):
    name: str
    unit: str  # what the rates count


class Findings(TypedDict):
    task: AuditedTask
    clean_accuracy: StoredRate
    robust_accuracy: StoredRate  # the headline, an upper bound
    trusted: bool  # False if any check casts doubt on it
    doubts: list[str]  # why it is not trusted
    complete: bool  # whether every requested threat ran
    not_run: dict[str, str]  # threats, with the reason
    warnings: list[str]  # the doubts, and how the attacks were adapted to the model
    levels: list[Level]
    threats: list[ThreatFindings]
    weakest: str | None  # the name of the threat that takes accuracy away soonest; None if none takes any
    weak_classes: list[WeakClass]
    advice: list[Advice]
    corruptions: CorruptionFindings | None  # outside the worst case
    detection: NotRequired[dict[str, Any]]  # for a detector: recall by distance, and the hidden objects
    cloud_radius: float  # the clouds' median radius, in the data's units
