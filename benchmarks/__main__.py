"""Time every feature, beside its plain version where it has one: python -m benchmarks --help"""

import argparse
import os
import sys
from fnmatch import fnmatch

import torch

import pointnudge as pn
from benchmarks import commands, library, timing

# Freed memory is kept for both sides. The plain networks' tensors are the largest, so they gain most.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "16000000000"}


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases, such as 'gradient/*' or attack/aof")
    parser.add_argument("--data", help="real clouds; generated shapes serve for sizes that it lacks")
    parser.add_argument("--size", action="append", metavar="CLOUDSxPOINTS", help="in place of each case's own sizes")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to repeat each case; 0 runs it once")
    parser.add_argument("--cpu-time", action="store_true", help="CPU time on one thread, for a busy machine")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory (on a CPU, Linux only)")
    return parser.parse_args()


def clouds_of(path, clouds, size, device):
    data = pn.load_data(path, limit=clouds, points=size, seed=41)
    if data.points.shape[:2] != (clouds, size):
        data = pn.load_data(limit=clouds, points=size, seed=41)
    return data.points.to(device), data.labels.to(device)


def main():
    arguments = parse()
    if arguments.cpu_time:
        torch.set_num_threads(1)
    clock = timing.cpu_clock if arguments.cpu_time else timing.wall_clock
    sizes = [tuple(map(int, size.split("x"))) for size in arguments.size or ()]
    print("| Case | Clouds | Points | ms per cloud | Baseline | Ratio | MiB | Baseline |\n" + "|---" * 8 + "|")
    for case in (*library.cases(), *commands.cases()):
        if not any(fnmatch(case.name, pattern) for pattern in arguments.patterns):
            continue
        for clouds, size in sizes or case.sizes:
            calls = case.calls(*clouds_of(arguments.data, clouds, size, arguments.device))
            times = [1e3 * each / clouds for each in timing.seconds(calls, clock, arguments.seconds)]
            shown = (
                [f"{each:.2f}" for each in (*times, times[-1] / times[0])] if calls[1:] else [f"{times[0]:.2f}", "", ""]
            )
            memory = [f"{timing.peak_mebibytes(call, arguments.device):.0f}" for call in calls if arguments.memory]
            print("|", " | ".join(map(str, [case.name, clouds, size, *shown, *[*memory, "", ""][:2]])), "|", flush=True)


if __name__ == "__main__":
    if sys.platform == "linux" and not WARM_ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, "-m", "benchmarks", *sys.argv[1:]], os.environ | WARM_ALLOCATOR)
    main()
