"""Carrying out steps on one shard. Nothing here touches the run folder, so it can run on any machine."""

import time
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointnudge.attacks import attack, matched_noise
from pointnudge.core import Goal, Result
from pointnudge.core.deformation import upright
from pointnudge.core.goal import per_cloud
from pointnudge.core.memo import Memo
from pointnudge.data import Dataset
from pointnudge.experiments.study import Craft, Step, Study, Verdicts, needs

Arrays = dict[str, np.ndarray]


class Job(NamedTuple):
    """Steps on one shard that depend on no other job."""

    shard_key: str
    shard: Dataset
    steps: list[Step]
    made: dict[str, Arrays]  # the stored crafts that the steps need


def perform(study: Study, job: Job, memo: Memo | None = None) -> Iterator[tuple[str, Arrays]]:
    """Each step's key and outcome. Its seconds include those of the work that `memo` spared it."""
    memo = memo or Memo()
    _, shard, steps, made = job
    results = {key: Result.from_arrays(arrays) for key, arrays in made.items()}
    for step in steps:
        began, earlier = time.perf_counter() + memo.saved, [results[study.key(craft)] for craft in needs(step)]
        with memo.keeping("attacks" if isinstance(step, Craft) else "defences"):
            if isinstance(step, Craft):
                results[study.key(step)] = result = _craft(study, shard, step, earlier).described(shard)
                arrays = result.arrays()
            else:
                arrays = _judge(study, step, earlier[0])
        yield study.key(step), arrays | {"seconds": np.array(time.perf_counter() + memo.saved - began)}


def _craft(study: Study, shard: Dataset, craft: Craft, earlier: list[Result]) -> Result:
    method, budget = upright(craft.attack, shard.up), craft.budget
    if craft.match is not None:
        budget = replace(budget, l2=earlier.pop().l2)
    rows, held = torch.arange(len(shard)), None
    for result in earlier:
        held = result if held is None else _stronger(held, result, rows)
    if held is not None and not len(rows := rows[per_cloud(held.success) < 1]):
        return held
    assert shard.labels is not None
    result = attack(
        study.victim(craft),
        shard.points[rows],
        shard.labels[rows],
        method,
        budget=budget[rows],
        targets=None if not craft.targeted else "random" if shard.targets is None else shard.targets[rows],
        lengths=None if shard.lengths is None else shard.lengths[rows],
        seed=study.seed,
    )
    return result if held is None else _stronger(held, result, rows)


def _stronger(held: Result, new: Result, rows: Tensor) -> Result:
    """`held`, with those of its `rows` replaced on which `new` did at least as well. Costs add up."""
    better = (per_cloud(new.success) >= per_cloud(held.success[rows])) & (per_cloud(held.success[rows]) < 1)
    changes = {}
    for name in (each.name for each in fields(Result)):
        old, fresh = getattr(held, name), getattr(new, name)
        if name in ("queries", "gradients"):
            changes[name] = old.index_add(0, rows, fresh)
        elif isinstance(old, Tensor) and isinstance(fresh, Tensor):
            changes[name] = old.index_copy(0, rows[better], fresh[better])
    return replace(held, **changes)


def _judge(study: Study, step: Verdicts, result: Result) -> Arrays:
    victim = study.victim(step)
    verdict = victim.verdict(result.clouds, study.seed)
    size = verdict.predictions.shape[-1]
    goal = Goal(result.labels[:, :size] if result.labels.ndim == 2 else result.labels)
    goal.check(verdict.scores)
    noise = verdict if step.craft.is_clean else victim.verdict(matched_noise(result, study.seed), study.seed)
    return {
        "predictions": verdict.predictions.numpy(),
        "noise": noise.predictions.numpy(),
        "loss": -goal.cross_entropy(verdict.scores).numpy(),
        "classes": np.array(verdict.scores.shape[-1]),
    }
