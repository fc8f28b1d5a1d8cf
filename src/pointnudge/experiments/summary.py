"""From stored shards to results."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from pointnudge.archives import Arrays
from pointnudge.clouds import Clouds
from pointnudge.data.source import MOST_NOTES
from pointnudge.evaluation.examples import example
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Context, Outcome, Row
from pointnudge.evaluation.totals import Judgement, Totals, stored
from pointnudge.experiments.reuse import check_stored
from pointnudge.experiments.runner import Shards, complete
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import AttackStep, RowPlan, Step, Study, shard_key
from pointnudge.experiments.versions import versions
from pointnudge.randomness import identities
from pointnudge.result import Result


def _access(row: RowPlan) -> str:
    attacking, judging = row.judging.attacking, row.judging
    if attacking.is_clean or attacking.attack.access == "none":
        return "none"
    if attacking.model != judging.model:
        return "transfer"
    if judging.defenses:
        return f"{attacking.attack.access}, {'through' if attacking.through else 'blind to'} the defence"
    return attacking.attack.access


class _RowSummary:
    """One row's totals and examples, built up shard by shard."""

    def __init__(self, study: Study, plan: RowPlan) -> None:
        self.study, self.plan, self.totals = study, plan, Totals(study.task, study.metrics)
        self.examples: list[dict[str, Any]] = []
        self.notes: set[str] = set()
        self.seconds = 0.0

    def add(self, load: Callable[[Step], Arrays], result: Result) -> None:
        made, verdicts = load(self.plan.judging.attacking), load(self.plan.judging)
        judged = Judgement(*(torch.tensor(verdicts[name]) for name in Judgement._fields))
        bare, before = (torch.tensor(load(each)["predictions"]) for each in self.study.baselines(self.plan))
        fooled = self.totals.add_attack(result, bare, before, judged)
        self.notes.update(result.notes)
        self.seconds += float(made["seconds"])
        self._keep_examples(result, before, judged.predictions, fooled)

    def _keep_examples(self, result: Result, before: Tensor, after: Tensor, fooled: Tensor) -> None:
        """The first clouds that the attack turned from right to wrong; for clean rows, simply the first."""
        judging = self.plan.judging
        rows = range(len(result)) if judging.attacking.is_clean else fooled.nonzero()[:, 0].tolist()
        for row in rows[: self.plan.examples - len(self.examples)]:
            seen = None
            if judging.attacking.is_clean and not self.study.task.per_point:
                clouds = Clouds(result.pair(row)[0][None])
                for defense in judging.defenses:
                    clouds = defense(*clouds, seed=self.study.seed)
                seen = clouds.points[0]
            self.examples.append(example(result, row, before[row], after[row], seen))

    def finished(self) -> Row:
        attacking = self.plan.judging.attacking
        context: Context = {
            "data": self.study.name,
            "settings": "none" if attacking.is_clean else str(attacking.attack),
            "access": _access(self.plan),
            "clouds": len(self.totals),
        }
        outcome: Outcome = {
            "rates": {name: stored(found) for name, found in self.totals.rates().items()},
            "means": self.totals.means(),
            "per_cloud": self.totals.per_cloud(),
            "examples": self.examples,
        }
        return cast(Row, {"data": self.study.name, **self.plan.setup, **self.plan.settings, **context, **outcome})


def _summarise(study: Study, store: Store, shards: Shards) -> tuple[dict[str, Any], list[_RowSummary]]:
    """A description of the study's data, and a summary of each row."""
    summaries = [_RowSummary(study, row) for row in study.rows]
    described: dict[str, Any] = {"classes": study.classes, "names": [], "identities": [], "labels": []}
    for shard in shards.keys:
        load = cache(lambda step, shard=shard: store.read(shard, study.key(step)))
        result = cache(lambda step, load=load: Result.from_arrays(load(step)))  # rows share its optional metrics
        clean = result(study.clean)
        described["names"] += clean.names or ()
        described["identities"] += [f"{each:016x}" for each in identities(clean.clean_clouds).tolist()]
        described["labels"] += () if study.task.per_point else clean.labels.tolist()
        for summary in summaries:
            summary.add(load, result(summary.plan.judging.attacking))
    return described, summaries


def _step_keys(study: Study, row: RowPlan) -> dict[str, str]:
    steps: list[Step] = [row.judging.attacking, row.judging, study.baselines(row)[1]]
    return dict(zip(("clouds", "verdicts", "before"), map(study.key, steps), strict=True))


def stored_results(study: Study, store: Store, step: AttackStep) -> Iterator[Result]:
    """A completed step's clouds, shard by shard in the order of the data."""
    for shard in study.shards():
        yield Result.from_arrays(store.read(shard_key(shard), study.key(step)))


def collect(title: str, studies: list[Study], store: Store, scheduler: str | None) -> Results:
    """Run what `store` lacks of `studies`, and summarise them all."""
    results = Results(title)
    results.provenance = {
        "seed": studies[0].seed,
        "versions": versions(),
        "models": {study.name: study.model_hashes for study in studies},
    }
    store.record(results.provenance)
    check_stored(studies, store)
    keys, seconds = {}, []
    for study in studies:
        shards = complete(study, store, scheduler)
        results.data[study.name], summaries = _summarise(study, store, shards)
        results.rows += [each.finished() for each in summaries]
        results.notes += list(shards.notes)[:MOST_NOTES] + [note for each in summaries for note in sorted(each.notes)]
        keys[study.name] = {"shards": shards.keys, "rows": [_step_keys(study, row) for row in study.rows]}
        seconds += [each.seconds for each in summaries]
    results.notes = list(dict.fromkeys(results.notes))
    store.record(results.provenance | {"hashes": keys, "attack_seconds": seconds})
    return results
