"""Replaying a network's passes as CUDA graphs. Launching its kernels one by one takes longer than running them."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge import progress
from pointnudge.ops.dispatch import is_plain_only
from pointnudge.ops.precision import is_low_precision
from pointnudge.plugins import summary
from pointnudge.victims.behaviour import differ

Pass = Callable[[Tensor], Tensor]

_PASSES_FIRST = 6  # of one size, before they are recorded, which costs about as much
_MOST_POINTS = 2**19  # in a batch. Beyond that the card is the limit


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _padded_size(clouds: int, count: int) -> int:
    """One of a few batch sizes, so that a graph still serves when some clouds have finished."""
    step = max(1 << clouds.bit_length() >> 3, 8192 // count, 1)
    return clouds + -clouds % step


class _Memory:
    """What several graphs share. It holds the activations of one forward pass: the latest."""

    def __init__(self) -> None:
        self.pool, self.passes = torch.cuda.graph_pool_handle(), 0

    def recorded(self, work: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool, capture_error_mode="thread_local")
        try:
            return graph, work()
        finally:
            graph.capture_end()


class _Recording:
    """One forward pass, and its backward pass if `points` need a gradient, for up to `size` clouds."""

    def __init__(self, run: Pass, points: Tensor, size: int, memory: _Memory) -> None:
        self.memory, self._points = memory, points.detach()[:1].repeat(size, 1, 1)
        stream, inputs = _recording_stream(points.device), self._points.detach().requires_grad_(points.requires_grad)
        torch.cuda.synchronize(points.device)
        with torch.cuda.stream(stream):
            expected = [run(inputs)]  # this also loads the kernels for this size, which a recording cannot do
            self._outer = expected[0].detach().clone()
            if inputs.requires_grad:
                expected += torch.autograd.grad(expected[0], inputs, self._outer)
            stream.synchronize()
            self._forward, scores = memory.recorded(lambda: run(inputs))
            self._scores = scores.detach()
            if inputs.requires_grad:
                self._backward, self._gradient = memory.recorded(
                    lambda: torch.autograd.grad(scores, inputs, self._outer, retain_graph=True)[0]
                )
        found = [self.scores(self._points), *([self.gradient(self._outer)] if inputs.requires_grad else [])]
        if any(differ(a, b, 0.02) for a, b in zip(expected, found, strict=True)):
            raise RuntimeError("a replayed pass disagrees with a plain one")

    def scores(self, points: Tensor) -> Tensor:
        self.memory.passes += 1
        self._points[: len(points)] = points
        self._forward.replay()
        return self._scores[: len(points)].clone()

    def gradient(self, outer: Tensor) -> Tensor:
        self._outer[: len(outer)] = outer
        self._backward.replay()
        return self._gradient[: len(outer)].clone()


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, recording: _Recording) -> Tensor:
        scores = recording.scores(points)
        ctx.save_for_backward(points)
        ctx.recording, ctx.number = recording, recording.memory.passes
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        if ctx.recording.memory.passes != ctx.number:  # a later pass has overwritten this one's activations
            ctx.recording.scores(*ctx.saved_tensors)
        return ctx.recording.gradient(outer), None


class Replays:
    """The graphs of one network, which must have no side effects, no randomness, and no other change until `close`."""

    def __init__(self) -> None:
        self._seen: Counter[tuple[Any, ...]] = Counter()
        self._recordings: dict[tuple[Any, ...], _Recording] = {}
        self._memory: dict[bool, _Memory] = {}  # passes without a gradient have their own, and so overwrite nothing
        self._failed = False

    def scores(self, run: Pass, points: Tensor, most_points: int) -> Tensor:
        """`run(points)`. `most_points` is what the card's memory allows in a batch."""
        size, gradient = _padded_size(*points.shape[:2]), points.requires_grad and torch.is_grad_enabled()
        if self._failed or is_plain_only() or size * points.shape[1] > min(_MOST_POINTS, most_points // 2):
            return run(points)
        points, key = points if gradient else points.detach(), (size, points.shape[1:], gradient, is_low_precision())
        self._seen[key] += 1
        if self._seen[key] <= _PASSES_FIRST:
            return run(points)
        if key not in self._recordings:
            try:
                self._recordings[key] = _Recording(run, points, size, self._memory.setdefault(gradient, _Memory()))
            except RuntimeError as error:
                self._failed = True
                progress.note(f"CUDA graphs are not used ({summary(error)}), so passes are slower.")
                return run(points)
        return _Replayed.apply(points, self._recordings[key])

    def close(self) -> None:
        """Give the graphs' memory back to the card. PyTorch would keep it, and use it for nothing else."""
        if self._recordings:
            self._recordings.clear()
            torch.cuda.empty_cache()
