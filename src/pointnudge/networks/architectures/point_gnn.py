"""Point-GNN (Shi and Rajkumar, CVPR 2020): a graph network that finds cars in a LiDAR scan."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.boxes import Detections, distance_to, overlaps
from pointnudge.errors import PointnudgeError
from pointnudge.networks.blocks.radius_graph import near_any, radius_max, voxel_representatives
from pointnudge.networks.blocks.scan_cache import Graph, ScanCache, point_keys

_VOXEL = 0.4  # metres, as are the next three
_POINT_RADIUS = 1.0
_VERTEX_RADIUS = 4.0
_VOTERS = 0.8  # vertices are trained to vote for the box that they are in; those farther outside it hardly ever do
_CAR = (3.88, 1.5, 1.63)  # length, height and width
_LEAST_PROBABILITY = 0.25
_MERGED_OVERLAP = 0.01
# The weights are for KITTI's camera axes (right, down, forward). Scans have x forward, y left and z up.
_TO_CAMERA = ((0.0, 0.0, 1.0), (-1.0, 0.0, 0.0), (0.0, -1.0, 0.0))


class _Layers(nn.ModuleList):
    """Linear layers with a ReLU after each, or after all but the last."""

    def __init__(self, *widths: int, last_relu: bool = True) -> None:
        super().__init__(nn.Linear(*pair) for pair in pairwise(widths))
        self.last_relu = last_relu

    def as_ops(self) -> list[ops.Layer]:
        slopes = [0.0] * (len(self) - 1) + [0.0 if self.last_relu else 1.0]
        layers = cast(Iterable[nn.Linear], self)
        return [ops.Layer(each.weight, each.bias, slope) for each, slope in zip(layers, slopes, strict=True)]

    def forward(self, rows: Tensor) -> Tensor:
        for layer in self.as_ops():
            rows = ops.activate(nn.functional.linear(rows, layer.weight, layer.bias), layer.slope)
        return rows


class PointGNN(nn.Module):
    """The car detector with one graph layer. It takes one scan (N, 4): x, y, z and reflectance.

    A vertex sees 5 m at most, so for a scan that resembles a recent one only the vertices near a changed point
    are computed again. The outcome is that of a whole pass.
    """

    class_names = ("Car",)
    allows_low_precision = True

    def __init__(self, width: int = 300) -> None:
        super().__init__()
        self.point_edges, self.point_update = _Layers(4, 32, 64, 128, width), _Layers(width, width, width)
        self.offset = _Layers(width, 64, 3, last_relu=False)
        self.vertex_edges = _Layers(width + 3, width, width)
        self.vertex_update = _Layers(width, width, width, last_relu=False)
        self.kinds = _Layers(width, 64, 4, last_relu=False)  # background, a car from the side, from an end, ignored
        self.side_box, self.end_box = (_Layers(width, 64, 64, 7, last_relu=False) for _ in range(2))
        self._cache = ScanCache()

    @torch.no_grad()
    def forward(self, scan: Tensor) -> Detections:
        """The cars in a whole scan. For gradients, see `detections_near`."""
        with ops.low_precision(False):
            return self._cache.valid_for(self).answer(scan, lambda: _merged(_votes(self._whole(scan).outputs)))

    def detections_near(self, scan: Tensor, box: Tensor) -> tuple[Detections, Detections]:
        """What the vertices at one `box` detect, and their differentiable votes before merging."""
        earlier = self._cache.valid_for(self).most_like(scan)
        if earlier is None:
            with torch.no_grad(), ops.low_precision(False):
                earlier = self._whole(scan)
        reach = _VOTERS + _VERTEX_RADIUS + _POINT_RADIUS
        scan = scan[distance_to(scan[:, :3].detach(), box) <= reach]
        graph = _graph(scan)
        changed = earlier.changed_points(graph, distance_to(earlier.points, box) <= reach)
        if scan.requires_grad:
            changed = torch.cat([changed, graph.points[distance_to(graph.points, box) <= _VOTERS / 4]])
        gaps = distance_to(graph.vertices, box)
        stale = near_any(graph.vertices, changed, _POINT_RADIUS) | graph.lacking_in(earlier)
        stale &= gaps <= _VOTERS + _VERTEX_RADIUS
        features = earlier.carried(earlier.features, graph).index_put((stale,), self._features(scan, graph, stale))
        votes = _votes(self._outputs(scan[graph.chosen, :3], features, gaps <= _VOTERS))
        return _merged(votes), votes

    def _whole(self, scan: Tensor) -> Graph:
        graph, earlier = _graph(scan), self._cache.most_like(scan)
        if earlier is None:
            everywhere = torch.ones_like(graph.chosen, dtype=torch.bool)
            graph.features = self._features(scan, graph, everywhere)
            graph.outputs = self._outputs(graph.vertices, graph.features, everywhere)
            self._cache.keep(graph)
            return graph
        stale = near_any(graph.vertices, earlier.changed_points(graph), _POINT_RADIUS) | graph.lacking_in(earlier)
        graph.features = earlier.carried(earlier.features, graph)
        graph.features[stale] = self._features(scan, graph, stale)
        changed = torch.cat([graph.vertices[stale], earlier.vertices[earlier.lacking_in(graph)]])
        stale = near_any(graph.vertices, changed, _VERTEX_RADIUS)
        graph.outputs = earlier.carried(earlier.outputs, graph)
        graph.outputs[stale] = self._outputs(graph.vertices, graph.features, stale)
        return graph

    def _features(self, scan: Tensor, graph: Graph, wanted: Tensor) -> Tensor:
        """What the `wanted` vertices learn from the points around them."""
        xyz = scan[:, :3] @ scan.new_tensor(_TO_CAMERA)
        centres = xyz[graph.chosen[wanted]]
        pooled = radius_max(scan[:, 3:4], xyz, centres, centres, _POINT_RADIUS, self.point_edges.as_ops())
        return self.point_update(pooled)

    def _outputs(self, vertices: Tensor, features: Tensor, wanted: Tensor) -> Tensor:
        """The two votes of each `wanted` vertex: (V, 2, 8), a box and then its probability."""
        xyz, own = vertices @ vertices.new_tensor(_TO_CAMERA), features[wanted]
        origins = xyz[wanted] + self.offset(own)
        pooled = radius_max(features, xyz, xyz[wanted], origins, _VERTEX_RADIUS, self.vertex_edges.as_ops())
        state = own + self.vertex_update(pooled)
        boxes = _decoded(torch.stack([self.side_box(state), self.end_box(state)], 1), vertices[wanted])
        return torch.cat([boxes, self.kinds(state).softmax(1)[:, 1:3, None]], 2)


def _graph(scan: Tensor) -> Graph:
    if scan.shape[1] < 4:
        raise PointnudgeError("Point-GNN needs each point's reflectance, and the scan has only x, y and z")
    xyz = scan[:, :3].detach().clone()
    return Graph(point_keys(scan), xyz, voxel_representatives(xyz, _VOXEL))


def _decoded(codes: Tensor, vertices: Tensor) -> Tensor:
    """Boxes (V, 2, 7) in the scan's frame, from codes for the bottom centre, size and heading in the camera's."""
    car = codes.new_tensor(_CAR)
    x, y, bottom = (vertices[:, None] + (codes[..., :3] * car) @ codes.new_tensor(_TO_CAMERA).T).unbind(2)
    length, height, width = (car * codes[..., 3:6].exp()).unbind(2)
    heading = codes[..., 6] * math.pi / 4 + codes.new_tensor([0, math.pi / 2])
    return torch.stack([x, y, bottom + height / 2, length, width, height, -heading - math.pi / 2], 2)


def _votes(outputs: Tensor) -> Detections:
    rows = outputs.flatten(0, 1)
    return Detections(rows[:, :7], rows[:, 7], torch.zeros_like(rows[:, 7], dtype=torch.long))


def _merged(votes: Detections) -> Detections:
    """Each group of votes that overlap its likeliest, as their median box with that one's probability."""
    votes = votes.chosen(votes.scores > _LEAST_PROBABILITY)
    left = votes.scores.argsort(descending=True, stable=True)
    boxes, leaders = [votes.boxes[:0]], [left[:0]]
    while len(left):
        with torch.no_grad():
            group = overlaps(votes.boxes[left], votes.boxes[left[0]]) > _MERGED_OVERLAP
        group[0] = True
        members = votes.boxes[left[group]]
        mean = members.mean(0, keepdim=True)  # lends its gradient: a median's reaches one vote, which others replace
        boxes.append(members.detach().quantile(0.5, dim=0, keepdim=True) + (mean - mean.detach()))
        leaders.append(left[:1])
        left = left[~group]
    return votes.chosen(torch.cat(leaders))._replace(boxes=torch.cat(boxes))
