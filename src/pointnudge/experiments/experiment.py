"""Running a plan, or estimating what that would take."""

from collections import defaultdict
from functools import cache
from operator import itemgetter
from typing import Any

from pointnudge.evaluation.mismatch import accuracy_warnings
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Row, chosen
from pointnudge.experiments.grids import Expansion
from pointnudge.experiments.pace import seconds_per_pass
from pointnudge.experiments.plan import BestRowSpec, Paper
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import AttackStep, Study, shard_key
from pointnudge.experiments.summary import collect
from pointnudge.metrics import Rate

_PRESENTED = {"tables", "charts", "labels", "claims", "differences"}


def run_plan(expansion: Expansion, studies: list[Study], store: Store, scheduler: str | None) -> Results:
    plan = expansion.plan
    results = collect(plan.heading, studies, store, scheduler)
    results.presentation = plan.model_dump(include=_PRESENTED)
    results.provenance["schedule"] = expansion.schedule
    for study in studies:
        clean = {row["target"]: row["rates"]["clean_accuracy"] for row in chosen(results.rows, {"data": study.name})}
        for name, accuracy in clean.items():
            results.notes += accuracy_warnings(study.models[name], study.data, Rate(**accuracy))
    if expansion.schedule < 1:
        results.notes.append(f"Short schedule: each attack ran {expansion.schedule:.1%} of its steps and rounds.")
    if plan.best is not None:
        _mark_best(results, plan.best)
    if plan.paper is not None:
        _add_published(results, plan.paper)
    for kind in ("tables", "charts"):  # choosing sources can leave some without rows
        results.presentation[kind] = [
            each for each in results.presentation[kind] if chosen(results.table(), each["where"])
        ]
    return results


def _mark_best(results: Results, best: BestRowSpec) -> None:
    groups: dict[tuple, list[tuple[tuple[float, float], Row]]] = defaultdict(list)
    for row, record in zip(results.rows, results.table(), strict=True):
        merit = record.get(best.measure) or 0.0, -(record.get("l2") or 0.0)
        groups[tuple(row.get(name) for name in best.per)].append((merit, row))
    for group in groups.values():
        max(group, key=itemgetter(0))[1]["best"] = True


def _add_published(results: Results, paper: Paper) -> None:
    """In `values`, a key may be a list or "*", and "" is a figure that the paper does not give."""
    for values in paper.values:
        keys, figures = values[: len(paper.keys)], values[len(paper.keys) :]
        where = {name: value for name, value in zip(paper.keys, keys, strict=True) if value != "*"}
        for row in chosen(results.rows, where):
            row["paper"] = {name: value for name, value in zip(paper.measures, figures, strict=True) if value != ""}


def estimate(study: Study, store: Store) -> list[dict[str, Any]]:
    """Each step with the clouds that it has left, and their seconds if no attack stops early."""
    sample, left = study.read(0, 4), dict.fromkeys(study.steps, 0)
    for shard in study.shards():
        key = shard_key(shard)
        for step in left:
            left[step] += 0 if store.has(key, study.key(step)) else len(shard)

    @cache
    def cost(model: str, defenses: tuple, backward: bool) -> float:
        return seconds_per_pass(study.models[model].behind(*defenses), sample, backward=backward)

    work = []
    for step, clouds in left.items():
        attacking = step if isinstance(step, AttackStep) else step.attacking
        what = "clean clouds" if attacking.is_clean else f"{attacking.attack} ({attacking.budget}) on {attacking.model}"
        what += ", targeted" * attacking.targeted + "".join(f", through {each}" for each in attacking.through)
        if isinstance(step, AttackStep):
            what, each = (
                f"make {what}",
                step.attack.passes() * cost(step.model, step.through, step.attack.access == "white-box"),
            )
        else:
            what = f"judge {what} with {' behind '.join(map(str, (step.model, *step.defenses[::-1])))}"
            each = 2 * cost(step.model, step.defenses, False)
        work.append({"data": study.name, "step": what, "clouds": clouds, "seconds": clouds * each})
    return work
