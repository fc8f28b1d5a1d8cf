"""Doing whatever a run folder still lacks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from pointnudge import progress
from pointnudge.experiments.execution import Arrays, Job, execute
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import SHARD, AttackStep, Step, Study, needs, shard_key
from pointnudge.memo import Memo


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


def _effort(step: Step) -> int:
    return step.attack.passes() if isinstance(step, AttackStep) else 2


def _jobs(study: Study, store: Store, shards: Shards, advance: progress.Advance) -> Iterator[Job]:
    groups = _connected(study)
    for first in range(0, len(study.data), SHARD):
        shard = study.read(first)
        key = shard_key(shard)
        shards.keys.append(key)
        shards.notes.update(dict.fromkeys(shard.notes))
        for group in groups:
            missing = [step for step in group if not store.has(key, study.key(step))]
            advance(len(shard) * (sum(map(_effort, group)) - sum(map(_effort, missing))))
            wanted = {study.key(attacking) for step in missing for attacking in needs(step)}
            if missing:
                yield Job(
                    key,
                    shard,
                    missing,
                    {each: store.read(key, each) for each in wanted if store.has(key, each)},
                )


def _in_process(study: Study, jobs: Iterable[Job]) -> Iterator[tuple[Job, str, Arrays]]:
    for _, on_one_shard in groupby(jobs, lambda job: job.shard_key):
        memo = Memo()
        for job in on_one_shard:
            for key, arrays in execute(study, job, memo):
                yield job, key, arrays


def complete(study: Study, store: Store, scheduler: str | None = None) -> Shards:
    """Store every step of `study` on every shard, here or on the dask cluster at `scheduler`."""
    shards, efforts = Shards(), {study.key(step): _effort(step) for step in study.steps}
    with progress.task(f"Running on {study.name}", len(study.data) * sum(efforts.values())) as advance:
        jobs = _jobs(study, store, shards, advance)
        with progress.shown_by(None):
            if scheduler is None:
                outcomes = _in_process(study, jobs)
            else:
                from pointnudge.experiments.cluster import on_cluster

                outcomes = on_cluster(study, jobs, scheduler)
            for job, key, arrays in outcomes:
                store.write(job.shard_key, key, arrays)
                advance(len(job.shard) * efforts[key])
    return shards
