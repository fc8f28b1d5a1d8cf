"""Clouds as short text for a page, without loss. `templates/clouds.js` reads it back."""

import base64
import zlib
from hashlib import sha256
from typing import NotRequired, TypedDict

import numpy as np
from torch import Tensor

from pointnudge.evaluation.changes import Change


def deflated(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


class Shape(TypedDict):
    """A `Change`, with the numbers of its arrays in place of the arrays."""

    channels: int
    added: int
    whole: bool
    clean: int
    points: int  # XOR their sources, so that a point that stayed is all zeros
    sources: int  # less their own index, for the same reason
    labels: NotRequired[dict[str, int]]


def _bits(values: Tensor) -> np.ndarray:
    return values.float().numpy().view(np.uint32)


class Arrays:
    """Arrays of 32-bit words. Each is kept once, however many clouds use it."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._numbers: dict[bytes, int] = {}

    def _add(self, words: np.ndarray) -> int:
        # Like bytes of like columns side by side: signs and exponents then compress well.
        planes = np.ascontiguousarray(words.T, "<u4").view(np.uint8).reshape(-1, 4).T.tobytes()
        key = sha256(planes).digest()
        if key not in self._numbers:
            self._numbers[key] = len(self.texts)
            self.texts.append(deflated(planes))
        return self._numbers[key]

    def add(self, change: Change) -> Shape:
        clean, sources = _bits(change.clean), change.sources.numpy()
        shape: Shape = {
            "channels": clean.shape[1],
            "added": change.added,
            "whole": change.whole,
            "clean": self._add(clean),
            "points": self._add(_bits(change.points) ^ clean[sources]),
            "sources": self._add(sources - np.arange(len(sources))),
        }
        if labels := change.clean_labels | change.labels:
            shape["labels"] = {name: self._add(each.numpy()) for name, each in labels.items()}
        return shape


def arrays_of(shape: Shape) -> set[int]:
    return {shape["clean"], shape["points"], shape["sources"], *shape.get("labels", {}).values()}
