"""Clouds as short text for a page, without loss. `templates/clouds.js` reads it back."""

import base64
import zlib
from hashlib import sha256
from typing import NotRequired, TypedDict

import numpy as np
from torch import Tensor

from pointnudge.evaluation.changes import Change


def deflated(*parts: bytes) -> str:
    """`parts` as one stream, in which each is coded by its own statistics."""
    stream = zlib.compressobj()
    blocks = [stream.compress(part) + stream.flush(zlib.Z_BLOCK) for part in parts]
    return base64.b64encode(b"".join(blocks) + stream.flush()).decode()


class Shape(TypedDict):
    """A `Change`, with the numbers of its arrays in place of the arrays."""

    channels: int
    added: int
    whole: bool
    clean: int
    points: int  # as differences from their sources' bits, so that a point that stayed is all zeros
    sources: int  # less their own index, which most of them equal
    labels: NotRequired[dict[str, int]]


def _bits(values: Tensor) -> np.ndarray:
    return values.float().numpy().view(np.int32)


def _zigzag(values: np.ndarray) -> np.ndarray:
    """0, −1, 1, −2, … as 0, 1, 2, 3, …, so that small differences have no high bits."""
    return (values << 1) ^ (values >> 31)


class Arrays:
    """Arrays of 32-bit words. Each is kept once, however many clouds use it."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._numbers: dict[bytes, int] = {}

    def _add(self, words: np.ndarray) -> int:
        # Like bytes of like columns side by side: signs and exponents then compress well.
        planes = np.ascontiguousarray(words.T, "<u4").view(np.uint8).reshape(-1, 4).T
        key = sha256(planes.tobytes()).digest()
        if key not in self._numbers:
            self._numbers[key] = len(self.texts)
            self.texts.append(deflated(*(plane.tobytes() for plane in planes)))
        return self._numbers[key]

    def add(self, change: Change) -> Shape:
        clean, sources = _bits(change.clean), change.sources.numpy()
        shape: Shape = {
            "channels": clean.shape[1],
            "added": change.added,
            "whole": change.whole,
            "clean": self._add(clean),
            "points": self._add(_zigzag(_bits(change.points) - clean[sources])),
            "sources": self._add(sources - np.arange(len(sources))),
        }
        if labels := change.clean_labels | change.labels:
            shape["labels"] = {name: self._add(each.numpy()) for name, each in labels.items()}
        return shape


def arrays_of(shape: Shape) -> set[int]:
    return {shape["clean"], shape["points"], shape["sources"], *shape.get("labels", {}).values()}
