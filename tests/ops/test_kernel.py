"""Kernels on several threads, after a fork, and where nothing can be cached."""

import pytest
import torch
from numba import prange
from numba.core import caching

from pointnudge.ops.cpu.kernel import kernel


def double(values):
    for n in prange(len(values)):
        values[n] *= 2


doubled = kernel()(double)


def through_kernel(values):
    doubled(values)
    return values


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.skipif("fork" not in torch.multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_forked_data_loader_can_follow_threads(two_threads):
    assert through_kernel(torch.ones(3)).tolist() == [2, 2, 2] and torch.get_num_threads() == 2
    settings = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    loader = torch.utils.data.DataLoader([torch.ones(3)], batch_size=None, collate_fn=through_kernel, **settings)
    assert [each.tolist() for each in loader] == [[2, 2, 2]]


def test_kernels_run_where_no_folder_is_writable(monkeypatch):
    def refused(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refused)
    kernel(parallel=False)(double)(values := torch.ones(3))
    assert values.tolist() == [2, 2, 2]
