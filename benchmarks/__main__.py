"""Time everything beside its plain version: python -m benchmarks --help"""

import argparse
import ctypes
import os
import sys
import time
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

import torch

import pointnudge as pn
from benchmarks.cases import NETWORKS, cases, gradient
from pointnudge.ops.cpu import matrices, neighbours, pooling, stack, winners

WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def seconds(*calls):
    """Each call's best time, after a round that compiles and warms up. They take turns, and so share any noise."""

    def timed(call):
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    rounds = []
    while len(rounds) < 2 or (sum(map(sum, rounds[1:])) < 6 and len(rounds) < 20):
        rounds.append([timed(call) if call else 0.0 for call in calls])
    return [min(times[1:]) or float("nan") for times in zip(*rounds, strict=True)]


def peak_mebibytes(call):
    """How far the process grows during `call` (Linux only)."""

    def status(name):
        return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def floors(points, labels):
    """Each network's time per gradient if its matrix products ran at the measured peak and nothing else cost."""
    x, weight = torch.randn(2048, 512), torch.randn(1024, 512)
    rate = 2 * x.numel() * len(weight) / seconds(lambda: matrices.product(x, weight))[0]
    print(f"Matrix rate: {rate / 1e9:.0f} GFLOP/s in float32")
    original, counts = matrices.product, []

    def counted(x, weight, *rest):
        counts.append(2 * x.numel() * len(weight))
        return original(x, weight, *rest)

    for name in NETWORKS:
        counts.clear()
        matrices.product = pooling.product = neighbours.product = stack.product = winners.product = counted
        gradient(name, points, labels)[0]()
        matrices.product = pooling.product = neighbours.product = stack.product = winners.product = original
        each = sum(counts) / len(points)
        print(f"{name}: {each / 1e9:.2f} GFLOP per gradient, floor {1e3 * each / rate:.2f} ms")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'gradient/*' or attack/aof")
    parser.add_argument("--data", help="real clouds; generated shapes serve for sizes that it lacks")
    parser.add_argument("--clouds", type=int, nargs="+", default=[1, 16, 256])
    parser.add_argument("--points", type=int, nargs="+", default=[256, 1024, 1500, 4096])
    parser.add_argument("--floors", action="store_true", help="also print the arithmetic floors")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory (Linux only)")
    arguments = parser.parse_args()
    print("| Case | Clouds | Points | Ours, ms per cloud | Plain | Ratio | Ours, MiB | Plain |")
    print("|---" * 8 + "|")
    ratios = []
    for clouds, size in product(arguments.clouds, arguments.points):
        data = pn.load_data(arguments.data, limit=clouds, points=size, seed=41)
        if data.points.shape[1] != size:
            data = pn.load_data(limit=clouds, points=size, seed=41)
        for name, case in cases().items():
            if any(fnmatch(name, pattern) for pattern in arguments.patterns):
                calls = case(data.points, data.labels)
                ours, plain = (1e3 * each / clouds for each in seconds(*calls))
                measurable = arguments.memory and not name.startswith("command")
                memory = [f"{peak_mebibytes(call):.0f}" if call and measurable else "" for call in calls]
                cells = [name, clouds, size, f"{ours:.2f}", f"{plain:.2f}", f"{plain / ours:.2f}", *memory]
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                ratios += [(plain / ours, f"{name} on {clouds} × {size}")] if calls[1] else []
    print("Smallest ratios:", ", ".join(f"{name} {ratio:.2f}" for ratio, name in sorted(ratios)[:5]))
    if arguments.floors:
        floors(data.points, data.labels)


if __name__ == "__main__":
    if not WARM_ALLOCATOR.items() <= os.environ.items():  # the stricter condition, for both sides
        os.execve(sys.executable, [sys.executable, "-m", "benchmarks", *sys.argv[1:]], os.environ | WARM_ALLOCATOR)
    main()
