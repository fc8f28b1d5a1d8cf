"""Carrying out steps on one shard. Nothing here touches the run folder, so it can run on any machine."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointnudge.archives import Arrays
from pointnudge.attacks import attack
from pointnudge.data import Dataset
from pointnudge.evaluation.totals import judge
from pointnudge.experiments.responses import FEW, response
from pointnudge.experiments.study import AttackStep, Step, Study, needs
from pointnudge.memo import Memo
from pointnudge.result import Result
from pointnudge.task import Task


class Job(NamedTuple):
    """Steps on one shard that depend on no other job."""

    shard_key: str
    shard: Dataset
    steps: list[Step]
    made: dict[str, Arrays]  # the stored attack results that the steps need


def execute(study: Study, job: Job, memo: Memo | None = None) -> Iterator[tuple[str, Arrays]]:
    """Each step's key and outcome. Work that `memo` shares counts towards the seconds of every step that uses it."""
    memo = memo or Memo()
    _, shard, steps, made = job
    results = {key: Result.from_arrays(arrays) for key, arrays in made.items()}
    for step in steps:
        began, earlier = time.perf_counter() + memo.saved, [results[study.key(attacking)] for attacking in needs(step)]
        with memo.keeping("attacks" if isinstance(step, AttackStep) else "defences"):
            if isinstance(step, AttackStep):
                results[study.key(step)] = result = _attack_step(study, shard, step, earlier).described(shard)
                arrays = result.arrays()
            else:
                result = earlier[0]
                judged = judge(study.victim(step), result, study.task, study.seed)
                arrays = {name: values.numpy() for name, values in judged._asdict().items()}
        seconds = time.perf_counter() + memo.saved - began
        yield study.key(step), arrays | step_response(study, step, result, memo) | {"seconds": np.array(seconds)}


def step_response(study: Study, step: Step, result: Result, memo: Memo) -> Arrays:
    """How the step's victim responds to a few of the clouds in `result`; an undefended one, to all clean clouds."""
    if isinstance(step, AttackStep):
        return response(study.victim(step), result.clouds, study.seed, gradient=step.attack.access == "white-box")
    count = len(result) if step.attacking.is_clean and not step.defenses else FEW
    with memo.keeping("defences"):
        return response(study.victim(step), result.clouds, study.seed, count=count)


def _attack_step(study: Study, shard: Dataset, attacking: AttackStep, earlier: list[Result]) -> Result:
    method, budget = attacking.attack.upright(shard.up), attacking.budget
    if attacking.match is not None:
        budget = replace(budget, l2=earlier.pop().l2)
    rows, held = torch.arange(len(shard)), None
    for result in earlier:
        held = result if held is None else _stronger(study.task, held, result, rows)
    if held is not None and not len(rows := rows[study.task.share(held.success, held.labels) < 1]):
        return held
    assert shard.labels is not None
    result = attack(
        study.victim(attacking),
        shard.points[rows],
        shard.labels[rows],
        method,
        budget=budget[rows],
        targets=None if not attacking.targeted else "random" if shard.targets is None else shard.targets[rows],
        lengths=None if shard.lengths is None else shard.lengths[rows],
        seed=study.seed,
        channels=shard.channels,
        task=study.task,
    )
    return result if held is None else _stronger(study.task, held, result, rows)


def _stronger(task: Task, held: Result, new: Result, rows: Tensor) -> Result:
    """`held`, with those of its `rows` replaced on which `new` did at least as well."""
    before = task.share(held.success, held.labels)[rows]
    return held.updated(rows, new, (task.share(new.success, new.labels) >= before) & (before < 1))
