"""The jobs that end in a report. The command line only calls these."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pointnudge.auditing.planning import prepare_audit
from pointnudge.auditing.threats import Threat
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.results import Results
from pointnudge.experiments.experiment import estimate, run_plan
from pointnudge.experiments.grids import Expansion
from pointnudge.experiments.overrides import expansion_of
from pointnudge.experiments.store import Store, opened
from pointnudge.victims.victim import Victim


def _reported(work: Callable[[Store], Results], out: str | Path | None) -> Results:
    if out is None:
        with tempfile.TemporaryDirectory() as folder:
            return work(Store(Path(folder)))
    from pointnudge.report.page import write_report

    with opened(Path(out)) as store:
        results = work(store)
        results.save(store.folder / "results.json")
        write_report(results, store.folder)
    return results


def audit(
    victim: Victim,
    data: Dataset | Source,
    *,
    out: str | Path | None = None,
    surrogate: Victim | None = None,
    threats: Sequence[str | Threat] | None = None,
    level: str = "large",
    seed: int = 0,
    scheduler: str | None = None,
    name: str = "the given clouds",
) -> Results:
    """Run the standard attacks at several budgets. The result's `robust_accuracy` is the headline.

    Args:
        victim: to audit a defence too, pass `victim.behind(...)`.
        out: a folder for `report.html` and `results.json`, in which an interrupted audit resumes.
        surrogate: the source of the transfer threat; by default a shipped model, if one knows the classes.
        threats: some of "few-point", "dense", "query" and "transfer"; by default all.
        level: the largest budgets to run: "small", "medium" or "large".
        scheduler: the address of a dask scheduler to run on.
        name: what the report calls the data.
    """
    if not isinstance(victim, Victim) or not isinstance(data, Dataset | Source):
        raise PointnudgeError("audit takes a pn.Victim, and data from pn.load_data or pn.Dataset(points, labels)")
    prepared = prepare_audit(victim, data, name, surrogate, threats, level, seed)
    return _reported(lambda store: prepared.run(store, scheduler), out)


def _run(expansion: Expansion, out: str | Path | None, scheduler: str | None) -> Results:
    studies = expansion.studies()
    return _reported(lambda store: run_plan(expansion, studies, store, scheduler), out)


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
