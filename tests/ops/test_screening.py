"""Screening in int8 must find the float32 maximum, also where eight bits cannot tell the rows apart."""

import os
import subprocess
import sys

import pytest
import torch

from pointnudge import ops
from pointnudge.ops import Layer

HARD = {
    "ordinary": lambda x: x.relu(),
    "a large offset": lambda x: x + 1000,
    "two tight clusters": lambda x: x[:, :2].repeat(1, x.shape[1], 1)[:, : x.shape[1]] + 1e-3 * x,
    "a far point": lambda x: torch.cat([1e4 * x[:, :1], x[:, 1:]], 1),
    "one loud channel": lambda x: x * torch.logspace(-3, 3, x.shape[2]),
    "tiny": lambda x: 1e-25 * x,
    "huge": lambda x: 1e25 * x,
    "identical": lambda x: x[:, :1].expand_as(x),
}


def frozen_layer(inputs, outputs):
    weight = torch.randn(outputs, inputs) * torch.logspace(-4, 2, outputs)[:, None]
    weight[3] = 0
    return Layer(weight, torch.zeros(outputs), 1.0)


@pytest.mark.parametrize(("size", "inputs", "outputs"), [(128, 32, 7), (1033, 128, 200), (2500, 36, 64)])
@pytest.mark.parametrize("kind", HARD)
def test_the_maximum_is_exact(kind, size, inputs, outputs):
    torch.manual_seed(0)
    x, layer = HARD[kind](torch.randn(2, size, inputs)), frozen_layer(inputs, outputs)
    exact, rounding = x.double() @ layer.weight.double().T, 1e-6 * (x.double().abs() @ layer.weight.double().abs().T)
    found = ops.stack_max(x, [layer])
    assert ((exact - rounding).amax(1) <= found).all() and (found <= (exact + rounding).amax(1)).all()


def test_the_first_of_equal_rows_gets_the_gradient():
    torch.manual_seed(0)
    x = torch.randn(1, 700, 64).repeat(1, 2, 1).requires_grad_()
    ops.stack_max(x, [frozen_layer(64, 100)]).sum().backward()
    assert x.grad[:, :700].any() and not x.grad[:, 700:].any()


def test_order_and_batch_change_nothing():
    torch.manual_seed(0)
    x, layers = torch.randn(3, 1500, 64), [frozen_layer(64, 100)]
    assert torch.equal(ops.stack_max(x, layers)[1:2], ops.stack_max(x[1:2].flip(1), layers))


def test_a_cloud_of_nan_stays_nan():
    x = torch.randn(2, 300, 64)
    x[1] = torch.nan
    best = ops.stack_max(x, [frozen_layer(64, 100)])
    assert best[0].isfinite().all() and best[1].isnan().all()


def test_a_new_process_builds_the_threaded_kernel_from_cached_parts(tmp_path):
    script = (
        "import sys, torch; from pointnudge import ops; torch.set_num_threads(int(sys.argv[1]));"
        "print(int(ops.stack_max(torch.eye(128)[None], [ops.Layer(torch.ones(3, 128), torch.ones(3), 1.0)]).sum()))"
    )
    for threads in "12":
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        assert subprocess.check_output([sys.executable, "-c", script, threads], env=environment).strip() == b"6"
