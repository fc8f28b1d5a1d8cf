"""What a graph network computed for recent scans, so that a scan with a few changed points costs a few vertices."""

import hashlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from pointnudge.boxes import Detections

_GRAPHS = 24  # more than a shard has scans; each takes about 5 MB
_ANSWERS = 4096
_PROBES = 64  # points looked up to tell whether two scans are alike


def point_keys(scan: Tensor) -> np.ndarray:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(scan), np.uint64)
    for column in scan.detach().cpu().float().numpy().T:
        keys = (keys ^ (keys >> np.uint64(29)) ^ column.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    return keys


@dataclass(eq=False)
class Graph:
    """A scan's points, those `chosen` as vertices, and what has been computed for each vertex."""

    keys: np.ndarray
    points: Tensor
    chosen: Tensor
    features: Tensor = field(init=False)
    outputs: Tensor = field(init=False)

    @cached_property
    def vertices(self) -> Tensor:
        return self.points[self.chosen]

    @cached_property
    def _sorted_keys(self) -> np.ndarray:
        return np.sort(self.keys)

    @cached_property
    def _vertex_keys(self) -> np.ndarray:
        return self.keys[self.chosen.cpu().numpy()]

    def copies(self, keys: np.ndarray) -> np.ndarray:
        """How often the scan holds the point with each of `keys`."""
        return self._sorted_keys.searchsorted(keys, "right") - self._sorted_keys.searchsorted(keys)

    def changed_points(self, other: Graph, among: Tensor | slice = slice(None)) -> Tensor:
        """The points (D, 3) that `other` has gained or lost. It may be a crop, of this scan's points `among`."""
        keys = self.keys[among.cpu().numpy() if isinstance(among, Tensor) else among]
        return torch.cat([self.points[among][other.copies(keys) == 0], other.points[self.copies(other.keys) == 0]])

    def lacking_in(self, other: Graph) -> Tensor:
        """Which of this graph's vertices are not vertices of `other`."""
        return torch.from_numpy(~np.isin(self._vertex_keys, other._vertex_keys)).to(self.points.device)

    def carried(self, values: Tensor, other: Graph) -> Tensor:
        """`values`, one for each of this graph's vertices, for those of `other`. New vertices get arbitrary ones."""
        order = self._vertex_keys.argsort()
        return values[order[self._vertex_keys.searchsorted(other._vertex_keys, sorter=order) % len(order)]]


class ScanCache:
    """Graphs and detections of recent scans. A copied or pickled cache is empty."""

    def __init__(self) -> None:
        self._weights: list[tuple[int, float]] = []
        self._graphs: deque[Graph] = deque(maxlen=_GRAPHS)
        self._answers: dict[bytes, Detections] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ScanCache, ()

    def valid_for(self, network: nn.Module) -> ScanCache:
        """This cache, emptied if the network's weights have changed or moved."""
        weights = [(each.data_ptr(), float(each.detach().sum())) for each in network.parameters()]
        if weights != self._weights:
            self._weights, self._graphs, self._answers = weights, deque(maxlen=_GRAPHS), {}
        return self

    def keep(self, graph: Graph) -> None:
        self._graphs.append(graph)

    def most_like(self, scan: Tensor) -> Graph | None:
        """A kept graph that has at least half of the points of `scan`."""
        probes = point_keys(scan[:: max(len(scan) // _PROBES, 1)])
        shares = {graph: (graph.copies(probes) > 0).mean() for graph in tuple(self._graphs)}
        best = max(shares, key=shares.__getitem__, default=None)
        return best if best is not None and shares[best] >= 0.5 else None

    def answer(self, scan: Tensor, detect: Callable[[], Detections]) -> Detections:
        """`detect()`, or what it gave for this very scan."""
        key = hashlib.sha256(scan.detach().cpu().numpy().tobytes()).digest()
        if len(self._answers) >= _ANSWERS:
            self._answers = {}
        if (found := self._answers.get(key)) is None:
            found = self._answers[key] = detect()
        return Detections(*(each.clone() for each in found))
