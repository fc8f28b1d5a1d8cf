"""Running jobs on a dask.distributed cluster. Models, clouds and results all travel as messages."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

from pointnudge import progress
from pointnudge.allocator import keep_freed_memory
from pointnudge.archives import Arrays
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.execution import Job
from pointnudge.experiments.parcel import Parcel, Unpacked, numbered
from pointnudge.experiments.study import Study

try:
    import cloudpickle
    import distributed
except ImportError as error:
    raise PointnudgeError("a scheduler needs dask: install pointnudge with its `cluster` extra") from error

_POLL = 2.0  # seconds between looks at the workers while no job finishes
_PATIENCE = 60.0  # seconds without a usable worker; an adaptive cluster or a job queue needs time to start one

_ONE_AT_A_TIME = threading.Lock()  # a random model is seeded through generators that threads would share
_unpacked: dict[str, Unpacked] = {}  # on a worker: the latest run's


def _work(run: str, parcel: bytes, message: bytes) -> list[tuple[str, Arrays]]:
    with _ONE_AT_A_TIME:
        if run not in _unpacked:
            worker = distributed.get_worker()
            keep_freed_memory()
            # Dask gives a worker of one thread one core's share of the memory, and pauses it near that limit until
            # it has spilled results to disk. Ours holds a model, not results, so it would stay paused for ever.
            worker.memory_manager.memory_pause_fraction = False
            while _unpacked:
                _unpacked.popitem()[1].close()
            _unpacked[run] = Unpacked(cloudpickle.loads(parcel), None)
        return _unpacked[run].do(*cloudpickle.loads(message))


def _task() -> Callable[..., Any]:
    """`_work` as a nested function. That is pickled by value, so the scheduler needs no pointnudge to read it."""

    def work(*arguments: Any) -> Any:
        return import_module("pointnudge.experiments.cluster")._work(*arguments)

    return work


class _Watch:
    """Says so when no worker can take a job, and gives up if that lasts."""

    def __init__(self, client: distributed.Client, scheduler: str) -> None:
        self._client, self._scheduler = client, scheduler
        self._idle_since: float | None = None

    def look(self) -> None:
        if self._client.status != "running":
            raise PointnudgeError(f"the dask scheduler at {self._scheduler} has gone; finished work is kept")
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        if any(worker["status"] == "running" for worker in workers):
            self._idle_since = None
            return
        cause = "every worker is paused for lack of memory (raise --memory-limit)" if workers else "it has no workers"
        if self._idle_since is None:
            self._idle_since = time.monotonic()
            progress.note(f"Waiting up to {_PATIENCE:.0f} s for the dask cluster at {self._scheduler}: {cause}.")
        elif time.monotonic() - self._idle_since > _PATIENCE:
            raise PointnudgeError(f"the dask cluster at {self._scheduler} cannot work: {cause}; finished work is kept")


def _outcomes(future: distributed.Future) -> list[tuple[str, Arrays]]:
    try:
        return future.result()
    except distributed.KilledWorker as error:
        raise PointnudgeError("a job killed several dask workers, probably by memory: raise --memory-limit") from error
    except ModuleNotFoundError as error:
        raise PointnudgeError(f"a dask worker cannot import {error.name}: install it there") from error


def on_cluster(study: Study, jobs: Iterable[Job], scheduler: str) -> Iterator[tuple[Job, str, Arrays]]:
    """Outcomes as they arrive. Only a few jobs per worker are in flight, so memory stays flat."""
    try:
        client = distributed.Client(scheduler, set_as_default=False, timeout=20)
    except (OSError, ValueError) as error:
        raise PointnudgeError(f"no dask scheduler answers at {scheduler}") from error
    run, waiting = uuid.uuid4().hex, iter(jobs)
    with client:
        with warnings.catch_warnings():  # as a task and not by `scatter`, so that it outlives the worker that has it
            warnings.filterwarnings("ignore", "Sending large graph")
            parcel = client.submit(bytes, cloudpickle.dumps(Parcel(study)), key=f"pointnudge-{run}")
        submit = partial(client.submit, _task(), run, parcel, pure=False)
        flying: dict[distributed.Future, Job] = {}
        watch = _Watch(client, scheduler)
        while True:
            room = 2 * max(len(client.nthreads()), 4) - len(flying)
            flying |= {submit(cloudpickle.dumps(numbered(study, job))): job for job in islice(waiting, max(room, 0))}
            if not flying:
                return
            with suppress(TimeoutError), client.as_current():
                distributed.wait(list(flying), _POLL, return_when="FIRST_COMPLETED")
            if not (finished := [future for future in flying if future.done()]):
                watch.look()
            for future in finished:
                job = flying.pop(future)
                yield from ((job, key, arrays) for key, arrays in _outcomes(future))
