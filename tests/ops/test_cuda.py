"""The Triton kernels: interpreted and compiled anywhere, run where there is a card, and dropped if they fail."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from pointnudge import ops
from pointnudge.ops import plain, trials
from pointnudge.victims.memory import points_that_fit


@pytest.mark.parametrize("mode", ["interpret", "compile"])
def test_kernels_without_a_card(mode):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": str(int(mode == "interpret"))}
    subprocess.run([sys.executable, "-m", "tests.ops.triton_checks", mode], env=environment, check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels_on_cuda(dtype):
    from pointnudge.ops import cuda
    from tests.ops.triton_checks import against_plain

    against_plain(card := torch.device("cuda"))
    with ops.low_precision(dtype == torch.bfloat16):
        names = [name for name in cuda.__all__ if name != "density" or dtype == torch.float32]  # it takes coordinates
        assert [name for name in names if not trials.agrees(name, getattr(cuda, name), card, dtype)] == []


@pytest.mark.parametrize("name", [name for name in vars(trials.Trial) if not name.startswith("_")])
def test_a_sound_op_passes_its_trial_in_low_precision_and_leaves_the_generator(name):
    before = torch.get_rng_state()
    with ops.low_precision(), torch.inference_mode():
        assert trials.agrees(name, getattr(ops, name), torch.device("cpu"))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("kernel", "calls", "message"),
    [(plain.nearest, 4, ""), (lambda *a: plain.nearest(*a).flip(2), 2, "disagrees"), (lambda *a: 1 / 0, 1, "Zero")],
)
def test_a_kernel_is_tried_once_and_dropped_if_it_fails(monkeypatch, caplog, kernel, calls, message):
    made, xyz = [], torch.rand(1, 9, 3)
    monkeypatch.setitem(
        sys.modules, "pointnudge.ops.cuda", SimpleNamespace(nearest=lambda *a: made.append(1) or kernel(*a))
    )
    monkeypatch.setattr(trials, "_passed", set())
    monkeypatch.setattr(trials, "refused", {})
    for _ in range(2):
        assert torch.equal(trials.on_card(plain.nearest, xyz, xyz, 3), plain.nearest(xyz, xyz, 3))
    assert len(made) == calls and message in caplog.text and bool(trials.refused) == bool(message)


def test_batches_follow_the_measured_memory(monkeypatch):
    readings = {"memory_allocated": 1000, "max_memory_allocated": 1000 + 200 * 50, "memory_reserved": 2000}
    for name, value in (readings | {"mem_get_info": (999_000, 0), "reset_peak_memory_stats": None}).items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
    assert points_that_fit(lambda points: points.amax(1), torch.rand(2, 100, 3)) == 0.2 * 1_000_000 / 50
