"""Experiments and reproductions, from a file or a name to a report."""

from pathlib import Path
from typing import Any

from pointnudge.api.leaderboard import LEADERBOARD, LEADERBOARD_TITLE, leaderboard
from pointnudge.api.reporting import reported
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.results import Results
from pointnudge.experiments.corruption_benchmarks import benchmarks, run_benchmark, work_left
from pointnudge.experiments.entrants import Field, field_of
from pointnudge.experiments.experiment import estimate, run_plan
from pointnudge.experiments.grids import Expansion
from pointnudge.experiments.overrides import expansion_of
from pointnudge.experiments.plan import read_plan, shipped_plans
from pointnudge.experiments.store import Store


def _run(expansion: Expansion, out: str | Path | None, scheduler: str | None) -> Results:
    studies = expansion.studies()
    return reported(lambda store: run_plan(expansion, studies, store, scheduler), out)


def run(
    experiment: str | Path, out: str | Path | None = None, *, scheduler: str | None = None, **changes: Any
) -> Results:
    """Run an experiment file. With `out`, the same call resumes after any interruption.

    Args:
        changes: to the file: `data` (a path), `split`, `limit`, `balanced`, `points`, `frame`, `up`, `seed`, `device`,
            `models` (name to path), `sources` (the only models to attack) and `schedule` (the share of steps and
            rounds to run).
    """
    return _run(expansion_of(experiment, **changes), out, scheduler)


def reproduce(
    name: str,
    data: str | Path | None,
    out: str | Path | None = None,
    *,
    scheduler: str | None = None,
    **changes: Any,
) -> Results:
    """Run a paper's table or figure, such as "nudge-table-2", or "modelnet-c", "modelnet40-c" or "leaderboard".

    The other arguments are as for `run`. In the last three, `models` adds one's own (paths or victims), and `sources`
    chooses among the shipped ones; "pointnet+sor" is a model behind a defence. The leaderboard also takes the
    audit's `threats` and `level`.
    """
    if name == LEADERBOARD:
        return leaderboard(out, data=data, scheduler=scheduler, **_without(name, changes, "schedule"))
    if name in benchmarks():
        field = _field(name, data=data, scheduler=scheduler, **changes)
        return reported(lambda store: run_benchmark(name, field, store), out)
    return _run(_shipped(name, data=data, **changes), out, scheduler)


def reproducible() -> dict[str, str]:
    """The title of everything that `reproduce` runs, by name."""
    papers = {name: read_plan(path).heading for name, path in shipped_plans().items()}
    return papers | {name: each["title"] for name, each in benchmarks().items()} | {LEADERBOARD: LEADERBOARD_TITLE}


def dry_run(experiment: str | Path, out: str | Path, *, shipped: bool = False, **changes: Any) -> list[dict[str, Any]]:
    """The steps that `run`, or `reproduce` if `shipped`, would take, with their clouds left and estimated seconds."""
    store, name = Store(Path(out)), str(experiment)
    if shipped and name == LEADERBOARD:
        raise PointnudgeError("an audit's time depends on how soon its attacks succeed: time a small --limit instead")
    if shipped and name in benchmarks():
        return work_left(name, _field(name, **changes), store)
    expansion = _shipped(name, **changes) if shipped else expansion_of(experiment, **changes)
    return [step for study in expansion.studies() for step in estimate(study, store)]


def _without(name: str, changes: dict[str, Any], *unused: str) -> dict[str, Any]:
    """`changes` without the settings that mean nothing to `name`. To give one is an error."""
    for key in unused:
        if changes.get(key) is not None:
            raise PointnudgeError(f"{name} has no use for the setting {key}: leave it out")
    return {key: value for key, value in changes.items() if key not in unused}


def _field(name: str, **changes: Any) -> Field:
    return field_of(defenses=False, **_without(name, changes, "schedule", "scheduler", "threats", "level"))


def _shipped(name: str, **changes: Any) -> Expansion:
    if name not in shipped_plans():
        raise unknown("table, figure or benchmark", name, reproducible())
    return expansion_of(name, shipped=True, **_without(name, changes, "threats", "level"))
