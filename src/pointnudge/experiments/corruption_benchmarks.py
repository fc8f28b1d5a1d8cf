"""ModelNet-C and ModelNet40-C for several models, beside the published figures."""

import tomllib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from pointnudge import corruptions, progress
from pointnudge.archives import Arrays
from pointnudge.corruptions import SEVERITIES
from pointnudge.corruptions.modelnet_c import DGCNN_ACCURACY
from pointnudge.data import Dataset
from pointnudge.evaluation.corruption import findings, is_modelnet40, score, shown_name
from pointnudge.evaluation.corruption_counts import Counts, counted
from pointnudge.evaluation.corruption_schema import CorruptionFindings
from pointnudge.evaluation.inputs import in_parts, labelled_for, task_for
from pointnudge.evaluation.mismatch import accuracy_warnings
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import StoredRate
from pointnudge.evaluation.scoreboard import Score, Scoreboard, ScoreColumn, ScoreRow
from pointnudge.experiments.entrants import Entrant, Field, remembered, work_key
from pointnudge.experiments.pace import seconds_per_pass
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import shard_key
from pointnudge.experiments.versions import versions
from pointnudge.metrics import Rate

_COLUMNS: dict[str, ScoreColumn] = {
    "clean": {"heading": "Clean accuracy", "percent": True, "better": "high"},
    "mce": {"heading": "mCE", "percent": False, "better": "low"},
    "relative_mce": {"heading": "Relative mCE", "percent": False, "better": "low"},
    "clean_error": {"heading": "Clean error", "percent": True, "better": "low"},
    "error": {"heading": "Corruption error", "percent": True, "better": "low"},
}


@cache
def benchmarks() -> dict[str, dict[str, Any]]:
    """Each family of corruptions that has published figures: its title, claims, differences and those figures."""
    paths = sorted((Path(__file__).with_name("plans") / "corruptions").glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}


def _shards(entrant: Entrant, family: str, seed: int) -> Iterator[tuple[Dataset, str, str]]:
    key = work_key(entrant, family, seed)
    return ((part, shard_key(part), key) for part in in_parts(entrant.data))


def _measured(entrant: Entrant, family: str, seed: int, store: Store) -> CorruptionFindings:
    victim, kinds = entrant.victim, corruptions.family(family)
    task, parts = task_for(victim, entrant.data), []

    def count(part: Dataset) -> Arrays:
        meets = np.ones((len(part), len(kinds), len(SEVERITIES)), bool)
        return counted(victim, labelled_for(victim, part, seed), task, kinds, meets, seed)._asdict()

    with progress.task(entrant.name, len(entrant.data)) as advance:
        for part, shard, key in _shards(entrant, family, seed):
            arrays = remembered(store, shard, key, victim, part, partial(count, part))
            parts.append(Counts(*(arrays[name] for name in Counts._fields)))
            advance(len(part))
    return findings(Counts.joined(parts), family, task, is_modelnet40(entrant.data))


def work_left(family: str, field: Field, store: Store) -> list[dict[str, Any]]:
    """For each model, the clouds that are not stored yet, and an estimate of their seconds."""
    passes, steps = 1 + len(corruptions.family(family)) * len(SEVERITIES), []
    for entrant in field.entrants:
        left = sum(len(part) for part, *place in _shards(entrant, family, field.seed) if not store.has(*place))
        each = passes * seconds_per_pass(entrant.victim, next(in_parts(entrant.data, 4)), backward=False)
        step = f"judge {passes} versions of each cloud with {entrant.name}"
        steps.append({"data": field.data_name, "step": step, "clouds": left, "seconds": left * each})
    return steps


def run_benchmark(family: str, field: Field, store: Store) -> Results:
    about = benchmarks()[family]
    results = Results(about["title"], provenance={"seed": field.seed, "versions": versions()})
    store.record(results.provenance)
    found = {entrant.name: _measured(entrant, family, field.seed, store) for entrant in field.entrants}
    notes = list(field.data.notes)
    for name, victim, data in field.entrants:
        notes += accuracy_warnings(victim, data, Rate(**found[name]["clean_accuracy"]))
        notes += [
            f"{name} refused {kind}, which its mean leaves out: {why}" for kind, why in found[name]["not_run"].items()
        ]
    results.notes = list(dict.fromkeys(notes))
    note = f"{len(field.data):,} clouds of {field.data_name}, each under every corruption at all 5 severities."
    comparable = about["published"] if is_modelnet40(field.data) else {}
    measures = list(next(iter(about["published"].values())))
    boards = [_headline(found, measures, comparable, note), _by_corruption(found, measures, bool(comparable), note)]
    results.presentation = {
        "scoreboards": [*boards, _published(about["published"], measures)],
        "claims": about["claims"],
        "differences": about["differences"],
        "corruptions": found,
    }
    return results


def _error(accuracy: StoredRate) -> Score:
    value = accuracy["value"]
    return {"value": None if value is None else 1 - value, "low": 1 - accuracy["high"], "high": 1 - accuracy["low"]}


def _beside(ours: Score | None, paper: float | None) -> Score | None:
    return ours if ours is None or paper is None else ours | {"paper": paper}


def _headline(found: dict[str, CorruptionFindings], measures: list[str], published: dict, note: str) -> Scoreboard:
    rows: list[ScoreRow] = []
    for name, each in found.items():
        ours = {"clean": score(each["clean_accuracy"]), "mce": each["mce"], "relative_mce": each["relative_mce"]}
        ours |= {"clean_error": _error(each["clean_accuracy"])}
        ours |= {"error": _error(each["mean_accuracy"]) | ({"remark": "incomplete"} if each["not_run"] else {})}
        rows.append(
            {"names": [name], "scores": [_beside(ours[key], published.get(name, {}).get(key)) for key in measures]}
        )
    if "mce" in measures:
        note += (
            " mCE is the mean ratio of a model's errors to the published DGCNN's; relative mCE compares the accuracy"
        )
        note += " that each loses. Both need ModelNet40's shapes and all its classes."
    return _board("All corruptions together", note, [_COLUMNS[key] for key in measures], rows)


def _by_corruption(
    found: dict[str, CorruptionFindings], measures: list[str], comparable: bool, note: str
) -> Scoreboard:
    as_error = "error" in measures  # as the benchmark's own tables have it
    headings = {row["name"]: shown_name(row) for each in found.values() for row in each["corruptions"]}
    rows: list[ScoreRow] = []
    for name, each in found.items():
        ours = {row["name"]: (_error if as_error else score)(row["accuracy"]) for row in each["corruptions"]}
        paper = DGCNN_ACCURACY if comparable and name == "dgcnn" else {}
        rows.append({"names": [name], "scores": [_beside(ours.get(key), paper.get(key)) for key in headings]})
    columns: list[ScoreColumn] = [
        {"heading": heading, "percent": True, "better": "low" if as_error else "high"} for heading in headings.values()
    ]
    return _board(f"{'Error' if as_error else 'Accuracy'} by corruption", note, columns, rows)


def _published(published: dict[str, dict[str, float]], measures: list[str]) -> Scoreboard:
    rows: list[ScoreRow] = [
        {"names": [name], "scores": [{"value": figures.get(key)} for key in measures]}
        for name, figures in published.items()
    ]
    note = "From the benchmark's README, on all 2,468 test shapes of ModelNet40's usual release. Not measured here."
    return _board("Published figures", note, [_COLUMNS[key] for key in measures], rows)


def _board(caption: str, note: str, columns: list[ScoreColumn], rows: list[ScoreRow]) -> Scoreboard:
    return {"caption": caption, "note": note, "keys": ["Model"], "columns": columns, "rows": rows}
