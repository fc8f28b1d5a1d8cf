"""Several models and defences under the same audit, in one table."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from pointnudge import progress
from pointnudge.api.audits import audit
from pointnudge.api.reporting import reported
from pointnudge.archives import Arrays
from pointnudge.auditing.suite import CORRUPTIONS, standard_threats
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.audit_schema import Findings
from pointnudge.evaluation.corruption import score
from pointnudge.evaluation.inputs import in_parts
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.scoreboard import Score, Scoreboard, ScoreColumn, ScoreRow
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.experiments.entrants import Entrant, Field, field_of, remembered, work_key
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import shard_key
from pointnudge.experiments.versions import versions
from pointnudge.hashing import fingerprint
from pointnudge.settings import as_list
from pointnudge.task import CLASSIFICATION

LEADERBOARD, LEADERBOARD_TITLE = "leaderboard", "Leaderboard: models and defences under one audit"


def leaderboard(
    out: str | Path | None,
    *,
    threats: Sequence[str] | None = None,
    level: str = "large",
    scheduler: str | None = None,
    limit: int | None = None,
    **changes: Any,
) -> Results:
    """Audit every shipped classifier and defence, and the caller's `models`. Each audit has a folder in `out`."""
    threats, known = as_list(threats) if threats else None, [*standard_threats(), CORRUPTIONS]
    for name in threats or ():
        if name not in known:
            raise unknown("threat", str(name), known)
    if level not in LEVELS:
        raise unknown("level", level, LEVELS)
    field = field_of(defenses=True, limit=CLASSIFICATION.audited if limit is None else limit, **changes)
    settings: dict[str, Any] = {"threats": threats, "level": level, "seed": field.seed, "name": field.data_name}

    def audited(entrant: Entrant) -> Arrays:
        folder = None if out is None else Path(out) / f"audit-{quote(entrant.name, safe='+=,')}"
        results = audit(entrant.victim, entrant.data, out=folder, scheduler=scheduler, **settings)
        return {"findings": np.array(json.dumps(results.audit))}

    def run(store: Store) -> Results:
        results = Results(LEADERBOARD_TITLE, provenance={"seed": field.seed, "versions": versions()})
        store.record(results.provenance)
        found: dict[str, Findings] = {}
        failures: dict[str, str] = {}
        with progress.task("Auditing", len(field.entrants)) as advance:
            for entrant in field.entrants:
                shard, some = fingerprint(*map(shard_key, in_parts(entrant.data))), next(in_parts(entrant.data, 2))
                try:
                    key, work = work_key(entrant, settings), partial(audited, entrant)
                    stored = remembered(store, shard, key, entrant.victim, some, work)
                    found[entrant.name] = json.loads(str(stored["findings"]))
                except PointnudgeError as error:  # one model's fault must not cost the others their places
                    failures[entrant.name] = f"{entrant.name} was not audited: {error}"
                advance(1)
        if not found:
            raise PointnudgeError(next(iter(failures.values())))
        results.notes = [*field.data.notes, *failures.values(), *_cautions(found, len(field.data))]
        results.presentation = {"scoreboards": [_board(field, found)], "audits": found}
        return results

    return reported(run, out)


def _cautions(found: dict[str, Findings], clouds: int) -> Iterator[str]:
    for name, each in found.items():
        yield from (f"{name} is not trusted: {doubt}" for doubt in each["doubts"])
        yield from (f"{name}: {threat} did not run, as {why}." for threat, why in each["not_run"].items())
        if each["task"]["unit"] == "clouds" and (judged := each["clean_accuracy"]["total"]) < clouds:
            yield f"{name} was judged only on the {judged:,} clouds that it was not trained on."


def _scores(found: Findings, threats: Sequence[str]) -> list[Score | None]:
    doubt: Any = {} if found["trusted"] else {"remark": "not trusted"}
    partly: Any = {} if found["complete"] else {"remark": "incomplete"}
    attacked = {each["name"]: score(each["levels"][-1]["accuracy"]) | doubt for each in found["threats"]}
    natural = found["corruptions"]
    return [
        score(found["clean_accuracy"]),
        score(found["robust_accuracy"]) | partly | doubt,
        *map(attacked.get, threats),
        *((score(natural["mean_accuracy"]), natural["mce"]) if natural else (None, None)),
    ]


def _board(field: Field, found: dict[str, Findings]) -> Scoreboard:
    threats = {each["name"]: each for findings in found.values() for each in findings["threats"]}
    headings = ["Clean", "Worst case", *map(str.capitalize, threats), "Corruptions"]
    columns: list[ScoreColumn] = [{"heading": heading, "percent": True, "better": "high"} for heading in headings]
    columns.append({"heading": "mCE", "percent": False, "better": "low"})

    def place(name: str) -> tuple:
        """Best first. A figure in doubt may be too high, so it never ranks above one that is trusted."""
        if (each := found.get(name)) is None:
            return (0,)
        return (
            1,
            each["trusted"] and each["complete"],
            each["robust_accuracy"]["value"],
            each["clean_accuracy"]["value"],
        )

    missing: list[Score | None] = [{"value": None, "remark": "not audited"}, *[None] * (len(columns) - 1)]
    rows: list[ScoreRow] = [
        {"names": [name], "scores": _scores(found[name], list(threats)) if name in found else missing}
        for name in sorted((entrant.name for entrant in field.entrants), key=place, reverse=True)
    ]
    budgets = "; ".join(f"{name}, {each['levels'][-1]['described']}" for name, each in threats.items())
    note = (
        f"Accuracy on {len(field.data):,} clouds of {field.data_name}. In the worst case each cloud gets the worst of "
        f"all attacks, which know the defence; stronger attacks could lower it. The budgets are: {budgets or 'none'}. "
        "The corruptions are ModelNet-C's, and are outside the worst case. Each row has its own report in a folder "
        "audit-NAME."
    )
    return {"caption": "Accuracy by threat", "note": note, "keys": ["Model"], "columns": columns, "rows": rows}
