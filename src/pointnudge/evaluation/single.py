"""One attack on clouds in memory, with its metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pointnudge.attacks import attack
from pointnudge.attacks.base import Attack
from pointnudge.budget import Budget
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import labelled_for, task_for
from pointnudge.evaluation.mismatch import accuracy_warnings
from pointnudge.evaluation.objects import examples_for
from pointnudge.evaluation.totals import Totals, judge
from pointnudge.metrics import Rate, tally
from pointnudge.result import Result
from pointnudge.victims.victim import Victim


@dataclass(frozen=True)
class Attacked:
    result: Result
    access: str
    rates: dict[str, Rate]
    means: dict[str, float | None]


def attacked(
    victim: Victim,
    data: Dataset,
    method: Attack,
    budget: Budget | None,
    target: str | None,
    seed: int,
    metrics: Sequence[str] = (),
) -> Attacked:
    data = labelled_for(victim, examples_for(victim, data), seed)
    task = task_for(victim, data)
    if target == "data" and data.targets is None:
        raise PointnudgeError("the target cannot be 'data': the data holds no targets")
    targets = data.targets if target == "data" else target
    result = attack(
        victim, data.points, data.labels, method.upright(data.up), budget=budget, targets=targets,
        lengths=data.lengths, seed=seed, channels=data.channels, task=task,
    )  # fmt: skip
    before = victim.predict(data.points, data.lengths, seed=seed)
    defended = victim.defenses != victim.undefended().defenses
    bare = victim.undefended().predict(data.points, data.lengths, seed=seed) if defended else before
    counted = task.counted(result.labels, result.clean_clouds)
    warnings = accuracy_warnings(victim, data, Rate.over(*tally(before == result.labels, counted), task.unit))
    notes = (*data.notes, *victim.notes, *result.notes, *warnings)
    result = replace(result.described(data), notes=tuple(dict.fromkeys(notes)), clean_predictions=before)
    totals = Totals(task, metrics)
    totals.add_attack(result, bare, before, judge(victim, result, task, seed))
    return Attacked(result, method.access + ", through the defence" * defended, totals.rates(), totals.means())
