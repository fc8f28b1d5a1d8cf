"""Measuring the time and memory of calls."""

import ctypes
import os
import time
from pathlib import Path

import torch

_SHORTEST = 0.03  # seconds of one timing; quicker calls are repeated, as an attack repeats them


def wall_clock():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def cpu_clock():
    """The CPU time of this process and of its finished children. Other work on the machine disturbs it least."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def seconds(calls, clock, allowance):
    """Each call's best time, over a first round that compiles and `allowance` seconds of further ones.

    The calls take turns, and so share any noise.
    """

    def timed(call):
        began, count = clock(), 0
        while (spent := clock() - began) < _SHORTEST or not count:
            call()
            count += 1
        return spent / count

    rounds = [[timed(call) for call in calls]]
    began = clock()
    while allowance and (len(rounds) == 1 or clock() - began < allowance):
        rounds.append([timed(call) for call in calls])
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_mebibytes(call, device):
    """How far the card's memory, or this process (on Linux), grows during `call`."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return (torch.cuda.max_memory_allocated() - before) / 2**20

    def status(name):
        return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before
