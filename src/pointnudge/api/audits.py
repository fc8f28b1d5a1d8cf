"""The audit, from a victim and data to a report."""

from collections.abc import Sequence
from pathlib import Path

import torch

from pointnudge.api.reporting import reported
from pointnudge.attacks.base import Attack
from pointnudge.auditing.advice import Invocation, advice
from pointnudge.auditing.detection import detection_findings
from pointnudge.auditing.findings import findings
from pointnudge.auditing.planning import Audit, AuditRequest, prepare_audit
from pointnudge.auditing.threats import Threat
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.detection import DETECTION
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.certification import certify, why_not_certifiable
from pointnudge.evaluation.corruption import corruption_accuracy
from pointnudge.evaluation.frames import framed_for
from pointnudge.evaluation.objects import examples_for
from pointnudge.evaluation.results import Results
from pointnudge.experiments.store import Store
from pointnudge.experiments.summary import collect
from pointnudge.settings import as_list
from pointnudge.victims.victim import Victim


def _run(audit: Audit, store: Store, scheduler: str | None, invocation: Invocation | None) -> Results:
    study, victim = audit.study, audit.victim
    behind = "".join(f" behind {each}" for each in study.rows[0].judging.defenses[::-1])
    results = collect(f"Audit of {victim.name}{behind} on {study.name}", [study], store, scheduler)
    results.notes += [note for note in victim.notes if note not in results.notes]
    results.audit = findings(results, audit, None if why_not_certifiable(victim) else certify(victim, study.data))
    if audit.corruptions is not None:
        results.audit["corruptions"] = corruption_accuracy(victim, study.data, audit.corruptions, seed=study.seed)
    if study.task == DETECTION:
        results.audit["detection"] = detection_findings(study, store, results)
    results.audit["advice"] = advice(results.audit, victim, study.seed, invocation)
    return results


def audit(
    victim: Victim,
    data: Dataset | Source,
    *,
    out: str | Path | None = None,
    surrogate: Victim | None = None,
    threats: Sequence[str | Threat] | None = None,
    attacks: Sequence[str | Attack] = (),
    level: str = "large",
    seed: int = 0,
    scheduler: str | None = None,
    name: str = "the given clouds",
    invocation: Invocation | None = None,
) -> Results:
    """Attack `victim` under each threat at several budgets.

    The result's `robust_accuracy` is the headline, and `audit["trusted"]` says whether it passed every check.

    Args:
        victim: to audit a defence too, pass `victim.behind(...)`.
        out: a folder for `report.html` and `results.json`, in which an interrupted audit resumes.
        surrogate: the source of the transfer threat; by default a shipped model, or one fitted to the victim.
        threats: names of standard threats, or `pn.Threat`s; by default all the standard ones.
        attacks: further attacks, each added to the threats whose budget it suits.
        level: the largest budgets to run: "small", "medium" or "large".
        scheduler: the address of a dask scheduler to run on.
        name: what the report calls the data.
        invocation: the command line's own words, so that the advice can be a command.
    """
    if not isinstance(victim, Victim) or not isinstance(data, Dataset | Source):
        raise PointnudgeError("audit takes a pn.Victim, and data from pn.load_data or pn.Dataset(points, labels)")
    request = AuditRequest(name, surrogate, threats and as_list(threats), as_list(attacks), level, seed)
    with torch.inference_mode(False), torch.enable_grad():
        prepared = prepare_audit(victim, examples_for(victim, framed_for(victim, data)), request)
        return reported(lambda store: _run(prepared, store, scheduler, invocation), out)
