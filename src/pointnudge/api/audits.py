"""The audit, from a victim and data to a report."""

from collections.abc import Sequence
from pathlib import Path

from pointnudge.api.reporting import reported
from pointnudge.auditing.findings import findings
from pointnudge.auditing.planning import Audit, prepare_audit
from pointnudge.auditing.threats import Threat
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.certification import certify, why_not_certifiable
from pointnudge.evaluation.results import Results
from pointnudge.experiments.store import Store
from pointnudge.experiments.summary import collect
from pointnudge.victims.victim import Victim


def _run(audit: Audit, store: Store, scheduler: str | None) -> Results:
    study, victim = audit.study, audit.victim
    behind = "".join(f" behind {each}" for each in study.rows[0].judging.defenses[::-1])
    results = collect(f"Audit of {victim.name}{behind} on {study.name}", [study], store, scheduler)
    results.audit = findings(results, audit, None if why_not_certifiable(victim) else certify(victim, study.data))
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
    return reported(lambda store: _run(prepared, store, scheduler), out)
