"""Checks of the Triton kernels that need no card. Triton chooses its mode on import, so each runs as a script."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from pointnudge import ops
from pointnudge.ops import Layer, cuda, plain
from pointnudge.ops.trials import Trial, agrees

CPU = torch.device("cpu")


def against_plain(device):
    """The trials that guard a card, then what they leave out: real numbers, the smallest sizes, and NaN."""
    for name in cuda.__all__:
        assert agrees(name, getattr(cuda, name), device), name
    torch.manual_seed(0)
    for count in (1, 9):
        xyz, wide = torch.randn(2, count, 3).to(device), torch.randn(2, count, 7).to(device).requires_grad_()
        index = torch.randint(count, (2, count, 3)).to(device)
        layers = [Layer(torch.randn(b, a).to(device), torch.randn(b).to(device), 0.2) for a, b in ((7, 5), (5, 6))]
        for name, arguments in {
            "farthest_points": (xyz, 11),
            "ball_query": (xyz, xyz, 1.0, 11),
            "nearest": (xyz + 0.1, xyz, 11),
            "density": (wide[:, :, :3], 0.7),
            "gather_max": (wide, index),
            "stack_max": (wide, layers),
            "edge_max": (wide, wide.flip(1), index, 0.0, layers),
        }.items():
            both = [getattr(module, name)(*arguments) for module in (cuda, plain)]
            torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)
            if both[0].requires_grad:
                gradients = (torch.autograd.grad(y.square().sum(), wide, retain_graph=True) for y in both)
                torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    assert torch.equal(cuda.nearest(wide + 0.1, wide, 4), plain.nearest(wide + 0.1, wide, 4))
    xyz[0, ::2], xyz[1] = torch.inf, torch.nan
    for index in (cuda.farthest_points(xyz, 4), cuda.ball_query(xyz, xyz, 1.0, 4), cuda.nearest(xyz, xyz, 4)):
        assert index.min() >= 0 and index.max() < 9
    assert cuda.stack_max(wide * torch.nan, layers).isnan().all()


def compile_for(*capabilities):
    """Compile every launch that the trials make, with the arguments' own types."""
    compiled = set()

    def launch(kernel, *arguments, grid, warmup, **settings):
        constants = {name: settings.pop(name) for name in kernel.arg_names if name in settings}
        types = [triton.runtime.jit.mangle_type(each) for each in arguments] + ["constexpr"] * len(constants)
        source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants)
        for capability in capabilities:
            assert triton.compile(source, GPUTarget("cuda", capability, 32), settings).asm["cubin"]
        compiled.add(kernel.__name__)
        for each in arguments:
            if torch.is_tensor(each) and not each.is_floating_point():
                each.zero_()  # nothing ran, and what follows indexes by these

    JITFunction.run = launch
    for name in cuda.__all__:
        getattr(Trial(CPU), name)(getattr(cuda, name))
    with ops.low_precision():
        Trial(CPU, torch.bfloat16).stack_max(cuda.stack_max)
        Trial(CPU, torch.bfloat16).gather_max(cuda.gather_max)
    assert len(compiled) == 7, compiled


if __name__ == "__main__":
    against_plain(CPU) if sys.argv[1] == "interpret" else compile_for(80, 90)
