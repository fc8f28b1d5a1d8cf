"""One cloud and its attacks in words, as the data that a page's script reads."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

import torch

from pointnudge.boxes import corners
from pointnudge.evaluation.examples import class_name
from pointnudge.evaluation.failures import Attempt, Fate, Outcome
from pointnudge.report.cells import counted, text
from pointnudge.report.packing import Shape


class Attack(TypedDict):
    """One row of the run, as the list names and filters it."""

    threat: str
    budget: str
    within: list[str]  # the choices of the budget filter that include it
    option: str  # what tells `show` to take this row


Side = Literal["before", "after", "both"]
BoxKind = Literal["labelled", "detected"]


class Box(TypedDict):
    side: Side
    kind: BoxKind
    corners: list[list[float]]


def box(side: Side, kind: BoxKind, values: Sequence[float]) -> Box:
    """From a centre, a length, a width, a height and a yaw."""
    return {"side": side, "kind": kind, "corners": corners(torch.tensor(values).double()).round(decimals=3).tolist()}


class Case(TypedDict):
    """One attack on one cloud."""

    attack: int
    outcome: Outcome
    before: str  # the model's answers
    after: str
    change: str
    boxes: list[Box]
    shape: NotRequired[Shape]  # left out when the page is full


class Cloud(TypedDict):
    number: int
    name: str
    label: str
    up: str
    frame: list[float] | None  # the 4×4 matrix back to the file's coordinates, row by row
    cases: list[Case]


def _answers(attempt: Attempt) -> tuple[str, str]:
    judged, position = attempt.judged, attempt.position
    if judged.result.labels.ndim > 1:
        before, after = (
            "not recorded" if each is None else f"{each:.1%} right"
            for each in (attempt.clean_accuracy, attempt.accuracy)
        )
        return before, after
    known = judged.after if judged.before is None and not attempt.changed else judged.before
    before = "not recorded" if known is None else class_name(judged.result.classes, int(known[position]))
    return before, class_name(judged.result.classes, int(judged.after[position]))


def _change(attempt: Attempt) -> str:
    """How much of the cloud changed, in words."""
    if attempt.seen is not None:
        return "No attack: this is what the defence makes of the cloud."
    result, (before, after) = attempt.judged.result, attempt.judged.sizes[attempt.position]
    grown = after - before
    moved = attempt.changed - abs(grown)
    shift, l2 = (text(float(each[attempt.position])) for each in (result.max_shift, result.l2))
    parts = [f"{counted(moved, 'points')} moved"] * (moved > 0)
    parts += [f"{counted(abs(grown), 'points')} {'added' if grown > 0 else 'removed'}"] * (grown != 0)
    size = f" Largest shift {shift}; all shifts together (L2) {l2}." * (moved > 0 or grown > 0)
    return f"{' and '.join(parts) or 'No point changed'}; the clean cloud has {before:,}.{size}"


def _case(attempt: Attempt) -> Case:
    before, after = _answers(attempt)
    return {
        "attack": attempt.row,
        "outcome": attempt.outcome,
        "before": before,
        "after": after,
        "change": _change(attempt),
        "boxes": [] if attempt.box is None else [box("both", "labelled", attempt.box.tolist())],
    }


def entry(fate: Fate) -> Cloud:
    result, position = fate.attempts[0].judged.result, fate.attempts[0].position
    return {
        "number": fate.number,
        "name": result.names[position] if result.names else f"cloud {fate.number}",
        "label": "" if result.labels.ndim > 1 else class_name(result.classes, int(result.labels[position])),
        "up": result.up,
        "frame": None if result.frames is None else result.frames[position].flatten().tolist(),
        "cases": [*map(_case, fate.attempts)],
    }
