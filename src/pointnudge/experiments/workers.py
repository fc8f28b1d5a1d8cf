"""Running jobs in a process per core. Threads gain little on batches as small as a shard."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from itertools import groupby

import loky
import psutil
import torch

from pointnudge.allocator import keep_freed_memory
from pointnudge.archives import Arrays
from pointnudge.experiments.execution import Job
from pointnudge.experiments.parcel import Parcel, Unpacked, numbered
from pointnudge.experiments.study import Study, needs

Lane = Iterator[tuple[Future[Arrays], Job, str]]

_WORKER_BYTES = 2**30  # allowed for each worker, on top of what this process holds

_unpacked: list[Unpacked] = []  # in a worker


def usable_cores() -> int:
    """As many as torch has threads, unless a container's quota or the free memory allows fewer processes."""
    room = psutil.virtual_memory().available // (psutil.Process().memory_info().rss + _WORKER_BYTES)
    return max(min(torch.get_num_threads(), loky.cpu_count(), room), 1)


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _start(parent: int, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    sys.stdout = sys.stderr  # what a model prints must not mix with the parent's output
    keep_freed_memory()
    torch.set_num_threads(threads)


def _do(parcel: Parcel | None, job: Job, numbers: list[int]) -> Arrays:
    if parcel is not None:
        _unpacked.append(Unpacked(parcel, "cpu"))
    ((_, arrays),) = _unpacked[0].do(job, numbers)
    return arrays


class _Queue:
    """A worker stays on one shard, whose steps share work. When no shard is left it helps with another's."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._shards = (deque(group) for _, group in groupby(jobs, lambda job: job.shard_key))
        self._begun: list[deque[Job]] = []

    def __iter__(self) -> Iterator[Job]:
        while own := next(self._shards, None) or max(self._begun, key=len, default=None):
            self._begun = [*(each for each in self._begun if each and each is not own), own]
            while own:
                yield own.popleft()


def _lane(study: Study, parcel: Parcel | None, queue: _Queue, worker: loky.ProcessPoolExecutor) -> Lane:
    """One worker's steps, each submitted when the one before has finished, so that each is stored at once."""
    for job in queue:
        made = dict(job.made)
        for step in job.steps:
            needed = {study.key(each): made[study.key(each)] for each in needs(step)}
            future = worker.submit(_do, parcel, *numbered(study, job._replace(steps=[step], made=needed)))
            yield future, job, study.key(step)
            parcel, made[study.key(step)] = None, future.result()


def on_workers(study: Study, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, str, Arrays]]:
    """Outcomes as they arrive from `count` new processes, which share out this one's threads."""
    parcel, queue = Parcel(study), _Queue(jobs)
    threads = max(min(torch.get_num_threads(), loky.cpu_count()) // count, 1)
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    with ExitStack() as stack:
        idle = []
        for _ in range(count):
            worker = loky.ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(), threads), env=environment)
            stack.callback(worker.shutdown, kill_workers=True)
            idle.append(_lane(study, parcel, queue, worker))
        busy: dict[Future[Arrays], tuple[Lane, Job, str]] = {}
        while True:
            busy |= {begun[0]: (lane, *begun[1:]) for lane in idle if (begun := next(lane, None))}
            if not busy:
                return
            idle = []
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                lane, job, key = busy.pop(future)
                idle.append(lane)
                yield job, key, future.result()
