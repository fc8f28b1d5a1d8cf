"""Experiments and reproductions, from a file or a name to a report."""

from pathlib import Path
from typing import Any

from pointnudge.api.reporting import reported
from pointnudge.evaluation.results import Results
from pointnudge.experiments.experiment import estimate, run_plan
from pointnudge.experiments.grids import Expansion
from pointnudge.experiments.overrides import expansion_of
from pointnudge.experiments.store import Store


def _run(expansion: Expansion, out: str | Path | None, scheduler: str | None) -> Results:
    studies = expansion.studies()
    return reported(lambda store: run_plan(expansion, studies, store, scheduler), out)


def run(
    experiment: str | Path, out: str | Path | None = None, *, scheduler: str | None = None, **changes: Any
) -> Results:
    """Run an experiment file. With `out`, the same call resumes after any interruption.

    Args:
        changes: to the file: `data` (a path), `split`, `limit`, `points`, `seed`, `device`, `models` (name to
            path), `sources` (the only models to attack) and `schedule` (the share of steps and rounds to run).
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
    """Run a table or figure of either paper, such as "nudge-table-2". The other arguments are as for `run`."""
    return _run(expansion_of(name, shipped=True, data=data, **changes), out, scheduler)


def dry_run(experiment: str | Path, out: str | Path, **changes: Any) -> list[dict[str, Any]]:
    """The steps that `run` would take, with the clouds that each has left and an estimate of its seconds."""
    studies = expansion_of(experiment, **changes).studies()
    return [step for study in studies for step in estimate(study, Store(Path(out)))]
