"""The logic around CUDA graphs, on a stand-in that records operators and repeats them in the same memory."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pointnudge.victims import replay

WEIGHT = torch.randn(3, 5, generator=torch.Generator().manual_seed(0))


class Graph(TorchDispatchMode):
    def capture_begin(self, pool, capture_error_mode):
        self.steps = []
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **kwargs or {})
        if not func.is_view:
            self.steps.append((func, args, kwargs or {}, out))
        return out

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, out in self.steps:
            for old, new in zip(tree_leaves(out), tree_leaves(func(*args, **kwargs)), strict=True):
                old.data.copy_(new)


@pytest.fixture
def replays(monkeypatch):
    nothing = lambda *args: None  # noqa: E731
    stand_ins = {"CUDAGraph": Graph, "stream": nullcontext, "graph_pool_handle": nothing, "synchronize": nothing}
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(replay, "_recording_stream", lambda device: SimpleNamespace(synchronize=nothing))
    return replay.Replays()


def network(points):
    return (points @ WEIGHT).tanh().mean(1)


def test_replayed_passes_give_the_scores_and_gradients_of_plain_ones(replays):
    calls = []

    def replayed(points):
        return replays.scores(lambda some: calls.append(1) or network(some), points, 10**6)

    def overlapping(scores, first, second):
        both = torch.cat([scores(first), scores(first.detach() / 2), scores(second)])
        return both, *torch.autograd.grad(both.square().sum(), (first, second))

    for step in range(12):
        clouds = [torch.randn(count, 1024, 3, requires_grad=True) for count in (3, 1 + step % 7)]
        calls.clear()
        torch.testing.assert_close(overlapping(replayed, *clouds), overlapping(network, *clouds))
    assert not calls


def test_a_graph_that_disagrees_is_not_used(replays, caplog):
    points, calls = torch.randn(2, 1024, 3), []

    def unsteady(some):
        calls.append(1)
        return network(some) + (len(calls) == replay._PASSES_FIRST + 2)  # wrong only while it is recorded

    for _ in range(10):
        assert torch.equal(replays.scores(unsteady, points, 10**6), network(points))
    assert "CUDA graphs are not used" in caplog.text
