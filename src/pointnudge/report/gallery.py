"""A page's list of clouds, with as many of their points as it has room for."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypedDict

from pointnudge.evaluation.failures import Attempt, Fate
from pointnudge.report.entries import Attack, Case, Cloud, entry
from pointnudge.report.packing import Arrays, Shape, arrays_of

_LIST_SHARE = 0.5  # the most of the room that the list's words may take


class Gallery(TypedDict):
    clouds: list[Cloud]
    attacks: dict[int, Attack]
    classes: list[str]  # for a segmenter, by label
    arrays: dict[int, str]
    command: str  # `show` for the source, as run in the page's folder
    fooled: str  # the task's word for it
    left_out: list[str]  # sentences


class _Queue:
    """Cases in the order in which they get a place on the page. Once it holds a pageful, no more are packed."""

    def __init__(self, arrays: Arrays, room: int) -> None:
        self.arrays, self.room = arrays, room
        self.shapes: list[tuple[Case, Shape]] = []

    def add(self, case: Case, attempt: Attempt) -> None:
        if self.room > 0:
            known = len(self.arrays.texts)
            shape = self.arrays.add(attempt.change().drawable())
            self.room -= len(json.dumps(shape)) + sum(map(len, self.arrays.texts[known:]))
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


@dataclass(frozen=True)
class Listing:
    """The clouds that a page should show, before its room is known."""

    fates: Iterable[Fate]
    numbers: range
    attacks: dict[int, Attack]
    command: str
    fooled: str = "fooled"
    annotate: Callable[[Cloud], None] | None = None

    def fitted(self, room: int) -> Gallery:
        """In `room` bytes. Every cloud's smallest attack gets a place in the 3-D view before any other attack."""
        arrays, listed = Arrays(), 0
        smallest, others = _Queue(arrays, room), _Queue(arrays, room)
        clouds: list[Cloud] = []
        classes: tuple[str, ...] = ()
        for fate in self.fates:
            cloud = entry(fate)
            if self.annotate is not None:
                self.annotate(cloud)
            if (size := len(json.dumps(cloud))) + listed > _LIST_SHARE * room and clouds:
                break
            clouds.append(cloud)
            listed += size
            classes = fate.attempts[0].judged.result.classes or ()
            for number, (case, attempt) in enumerate(zip(cloud["cases"], fate.attempts, strict=True)):
                (others if number else smallest).add(case, attempt)
        placed = _placed(smallest.shapes + others.shapes, arrays.texts, room - listed)
        used = {case["attack"] for cloud in clouds for case in cloud["cases"]}
        return {
            "clouds": clouds,
            "attacks": {row: attack for row, attack in self.attacks.items() if row in used},
            "classes": list(classes),
            "arrays": placed,
            "command": self.command,
            "fooled": self.fooled,
            "left_out": _left_out(clouds, self.numbers, self.command),
        }
