"""Doing whatever a run folder still lacks."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from pointnudge import progress
from pointnudge.archives import Arrays
from pointnudge.experiments.execution import Job, execute
from pointnudge.experiments.pace import Pace, nominal_passes, seconds_per_pass
from pointnudge.experiments.responses import FEW
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import SHARD, Step, Study, needs, shard_key
from pointnudge.experiments.workers import on_workers, usable_cores
from pointnudge.memo import Memo
from pointnudge.plugins import summary
from pointnudge.victims.fingerprints import is_ours

Executor = Callable[[Study, Iterable[Job]], Iterator[tuple[Job, str, Arrays]]]

_WORTH_WORKERS = 60.0  # seconds if no attack stops early, as most do; workers take a few to start


@dataclass
class Shards:
    """What reading a study's data showed."""

    keys: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)


def _connected(study: Study) -> list[list[Step]]:
    """The study's steps, in groups such that no step needs one of another group."""
    groups: list[dict[str, Step]] = []
    for step in study.steps:
        needed = {study.key(attacking) for attacking in needs(step)}
        linked = [group for group in groups if needed & group.keys()]
        groups = [group for group in groups if not needed & group.keys()]
        groups.append({key: each for group in linked for key, each in group.items()} | {study.key(step): step})
    return [list(group.values()) for group in groups]


def _jobs(study: Study, store: Store, shards: Shards) -> Iterator[Job]:
    groups = _connected(study)
    for shard in study.shards():
        key = shard_key(shard)
        shards.keys.append(key)
        shards.notes.update(dict.fromkeys(shard.notes))
        for group in groups:
            missing = [step for step in group if not store.has(key, study.key(step))]
            wanted = {study.key(attacking) for step in missing for attacking in needs(step)}
            if missing:
                yield Job(key, shard, missing, {each: store.read(key, each) for each in wanted if store.has(key, each)})


def _in_process(study: Study, jobs: Iterable[Job]) -> Iterator[tuple[Job, str, Arrays]]:
    for _, on_one_shard in groupby(jobs, lambda job: job.shard_key):
        memo = Memo()
        for job in on_one_shard:
            for key, arrays in execute(study, job, memo):
                yield job, key, arrays


def _worker_count(study: Study) -> int:
    """How many processes to share `study` among; 1 keeps it in this one."""
    if (
        (cores := usable_cores()) == 1
        or multiprocessing.current_process().daemon
        or any(model.device.type != "cpu" for model in study.models.values())
        # A copy of a model is checked against the original, which cannot be done cheaply for an attack or a defence.
        or not all(is_ours(type(method)) for method in study.methods)
    ):
        return 1
    sample = study.read(0, FEW)
    seconds = {name: seconds_per_pass(model, sample, backward=False) for name, model in study.models.items()}
    each_job = [
        sum(nominal_passes(step) * seconds[step.model] for step in group) * min(len(study.data), SHARD)
        for group in _connected(study)
    ]
    whole = sum(each_job) * max(len(study.data) / SHARD, 1)
    return 1 if whole < _WORTH_WORKERS else min(cores, round(whole / max(each_job)))


def _run(study: Study, store: Store, executor: Executor) -> Shards:
    shards, pace = Shards(), Pace(study, [path.stem for path in store.checked])
    with progress.task(f"Running on {study.name}", 1) as advance, progress.shown_by(None):
        for job, key, arrays in executor(study, _jobs(study, store, shards)):
            store.write(job.shard_key, key, arrays)
            advance(pace.done(key, len(job.shard), float(arrays["seconds"])))
    return shards


def complete(study: Study, store: Store, scheduler: str | None = None) -> Shards:
    """Store every step of `study` on every shard, on this machine's cores or on the dask cluster at `scheduler`."""
    if scheduler is not None:
        from pointnudge.experiments.cluster import on_cluster

        return _run(study, store, partial(on_cluster, scheduler=scheduler))
    if (count := _worker_count(study)) > 1:
        try:
            return _run(study, store, partial(on_workers, count=count))
        except Exception as error:  # if the fault is the model's own, it recurs below
            progress.note(f"Carrying on in one process, as workers could not do the job ({summary(error)}).")
    return _run(study, store, _in_process)
