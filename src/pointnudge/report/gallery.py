"""The list of clouds and their attacks, as the data that a page's script reads."""

import json
from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from pointnudge.evaluation.examples import class_name
from pointnudge.evaluation.failures import Attempt, Fate, Outcome
from pointnudge.report.cells import counted, text
from pointnudge.report.packing import Arrays, Shape, arrays_of

# With the 3-D library and the rest of a page, these stay under 15 MB.
LIST_BYTES, GALLERY_BYTES = 3_000_000, 12_200_000


class Attack(TypedDict):
    """One row of the run, as the list names and filters it."""

    threat: str
    budget: str
    within: list[str]  # the choices of the budget filter that include it
    option: str  # what tells `show` to take this row


class Case(TypedDict):
    """One attack on one cloud."""

    attack: int
    outcome: Outcome
    before: str  # the model's answers
    after: str
    change: str
    shape: NotRequired[Shape]  # left out when the page is full
    boxes: NotRequired[Any]


class Cloud(TypedDict):
    number: int
    name: str
    label: str
    up: str
    frame: list[float] | None  # the 4×4 matrix back to the file's coordinates, row by row
    cases: list[Case]


class Gallery(TypedDict):
    clouds: list[Cloud]
    attacks: dict[int, Attack]
    classes: list[str]  # for a segmenter, by label
    arrays: dict[int, str]
    command: str  # `show` for the source, as run in the page's folder
    fooled: str  # the task's word for it
    left_out: list[str]  # sentences


def _answers(attempt: Attempt) -> tuple[str, str]:
    judged, position = attempt.judged, attempt.position
    if judged.result.labels.ndim > 1:
        before, after = (
            "not recorded" if each is None else f"{each:.1%} of points right"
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
    return f"{' and '.join(parts) or 'No point changed'}, of {before:,}.{size}"


def _cloud(fate: Fate) -> Cloud:
    result, position = fate.attempts[0].judged.result, fate.attempts[0].position
    cases: list[Case] = []
    for attempt in fate.attempts:
        before, after = _answers(attempt)
        change = _change(attempt)
        cases.append(
            {"attack": attempt.row, "outcome": attempt.outcome, "before": before, "after": after, "change": change}
        )
    return {
        "number": fate.number,
        "name": result.names[position] if result.names else f"cloud {fate.number}",
        "label": "" if result.labels.ndim > 1 else class_name(result.classes, int(result.labels[position])),
        "up": result.up,
        "frame": None if result.frames is None else result.frames[position].flatten().tolist(),
        "cases": cases,
    }


class _Queue:
    """Cases in the order in which they get a place on the page. Once it holds a pageful, no more are packed."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.size = arrays, 0
        self.shapes: list[tuple[Case, Shape]] = []

    def add(self, case: Case, attempt: Attempt) -> None:
        if self.size < GALLERY_BYTES:
            known = len(self.arrays.texts)
            shape = self.arrays.add(attempt.change().drawable())
            self.size += len(json.dumps(shape)) + sum(map(len, self.arrays.texts[known:]))
            self.shapes.append((case, shape))


def _placed(shapes: list[tuple[Case, Shape]], texts: list[str], room: int) -> dict[int, str]:
    """Give cases their shapes while there is `room`, and return the arrays that those use."""
    placed: dict[int, str] = {}
    for case, shape in shapes:
        new = {number: texts[number] for number in arrays_of(shape) - placed.keys()}
        if (room := room - len(json.dumps([shape, new]))) < 0:
            break
        case["shape"] = shape
        placed |= new
    return placed


def _left_out(clouds: list[Cloud], numbers: range, command: str) -> list[str]:
    sentences = []
    if unlisted := numbers[len(clouds) :]:
        span = f"{unlisted[0]}-{unlisted[-1]}"
        sentences.append(f"Clouds {span} are not listed. To see them, run: {command} --index {span}")
    if undrawn := sum("shape" not in case for cloud in clouds for case in cloud["cases"]):
        sentences.append(
            f"{undrawn:,} of the listed attacks cannot be viewed here. Choose one to get the command that shows it."
        )
    return sentences


def gallery(
    fates: Iterable[Fate], numbers: range, attacks: dict[int, Attack], command: str, fooled: str = "fooled"
) -> Gallery:
    """The clouds `numbers`. Every cloud's smallest attack gets a place in the 3-D view before any other attack."""
    arrays, clouds, listed = Arrays(), [], 0
    smallest, others = _Queue(arrays), _Queue(arrays)
    classes: tuple[str, ...] = ()
    for fate in fates:
        cloud = _cloud(fate)
        if (size := len(json.dumps(cloud))) + listed > LIST_BYTES and clouds:
            break
        clouds.append(cloud)
        listed += size
        classes = fate.attempts[0].judged.result.classes or ()
        for number, (case, attempt) in enumerate(zip(cloud["cases"], fate.attempts, strict=True)):
            (others if number else smallest).add(case, attempt)
    placed = _placed(smallest.shapes + others.shapes, arrays.texts, GALLERY_BYTES - listed)
    used = {case["attack"] for cloud in clouds for case in cloud["cases"]}
    return {
        "clouds": clouds,
        "attacks": {row: attack for row, attack in attacks.items() if row in used},
        "classes": list(classes),
        "arrays": placed,
        "command": command,
        "fooled": fooled,
        "left_out": _left_out(clouds, numbers, command),
    }
