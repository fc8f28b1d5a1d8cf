"""A victim's accuracy under a family of natural corruptions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointnudge import corruptions
from pointnudge.clouds import Clouds
from pointnudge.corruptions import SEVERITIES, Corruption
from pointnudge.corruptions.modelnet_c import DGCNN_ACCURACY, DGCNN_CLEAN_ACCURACY
from pointnudge.data import Dataset, Source
from pointnudge.data.classes import MODELNET40, positions
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.corruption_counts import Counts, counted
from pointnudge.evaluation.corruption_schema import CorruptionAccuracy, CorruptionFindings
from pointnudge.evaluation.inputs import in_parts, labelled_for, task_for
from pointnudge.evaluation.rows import StoredRate
from pointnudge.evaluation.scoreboard import Score, Scoreboard, ScoreRow
from pointnudge.evaluation.totals import stored
from pointnudge.metrics import Rate
from pointnudge.randomness import identities
from pointnudge.task import Task
from pointnudge.victims.victim import Victim

_LEVELS = len(SEVERITIES)


def corruption_accuracy(
    victim: Victim,
    data: Dataset | Source,
    family: str = "modelnet-c",
    *,
    severities_per_cloud: int | None = None,
    seed: int = 0,
) -> CorruptionFindings:
    """The accuracy of a classifier, segmenter or detector under each corruption of `family`, by severity.

    Args:
        family: "modelnet-c", "modelnet40-c" or "lidar".
        severities_per_cloud: at how many of the five severities each cloud meets each corruption. The clouds take
            turns, so fewer cost less and estimate the same figures. By default, the more clouds, the fewer.
    """
    if severities_per_cloud not in (None, *SEVERITIES):
        raise PointnudgeError(f"severities_per_cloud must be from 1 to {_LEVELS}, not {severities_per_cloud!r}")
    kinds, task = corruptions.family(family), task_for(victim, data)
    found = [identities(Clouds(part.points, part.lengths), seed).numpy() for part in in_parts(data)]
    turns = np.unique(np.concatenate(found), return_inverse=True)[1]  # objects of one scan share its turn, and its pass
    each = severities_per_cloud or min(max(task.audited // len(data), math.ceil(10 / (turns.max() + 1))), _LEVELS)
    meets = (turns[:, None, None] + np.arange(len(kinds))[:, None] + np.arange(_LEVELS)) % _LEVELS < each
    parts, first = [], 0
    for part in in_parts(data):
        parts.append(counted(victim, labelled_for(victim, part, seed), task, kinds, meets[first:][: len(part)], seed))
        first += len(part)
    return findings(Counts.joined(parts), family, task, is_modelnet40(data))


def is_modelnet40(data: Dataset | Source) -> bool:
    """Whether the clouds come from a set with just ModelNet40's classes, so that its published figures apply."""
    source = data if isinstance(data, Source) else data.origin
    labels = data.labels if source is None else replace(source, entries=source.pool or source.entries).labels
    classes = (source or data).classes
    if labels is None or labels.ndim != 1 or classes is None:
        return False
    return sorted(positions(classes, MODELNET40)[labels.unique().numpy()]) == list(range(len(MODELNET40)))


def findings(counts: Counts, family: str, task: Task, on_modelnet40: bool) -> CorruptionFindings:
    """The rates in `counts`. Only `on_modelnet40` can they be compared with the published DGCNN's."""

    def rate(values: np.ndarray) -> StoredRate:
        right, total = values.reshape(len(values), -1, 2).sum(1).T
        return stored(Rate.over(right, total, task.unit))

    kinds, ran = corruptions.family(family), counts.refusals == ""
    rows: list[CorruptionAccuracy] = [
        {
            "name": kind.name,
            "about": kind.about(),
            "approximate": kind.approximate,
            "accuracy": rate(counts.corrupted[:, number]),
            "severities": [rate(counts.corrupted[:, number, level]) for level in range(_LEVELS)],
        }
        for number, kind in enumerate(kinds)
        if ran[number]
    ]
    comparable = on_modelnet40 and ran.all() and kinds[0].name in DGCNN_ACCURACY
    mce, relative_mce = _corruption_errors(counts, kinds) if comparable else (None, None)
    each = int((counts.corrupted[..., 1] > 0).sum(2).max())
    clean, mean = rate(counts.clean), rate(counts.corrupted[:, ran])
    note = f"{len(counts.clean):,} examples, each under every corruption at {each} of the 5 severities. "
    note += f"The clean accuracy is {Rate(**clean)}. No attacker chooses these changes."
    if mce is not None:
        note += f" mCE is {mce['value']:.2f} ({mce['low']:.2f}–{mce['high']:.2f}), where the published DGCNN has 1."
    note += "".join(
        f" {kind.name} did not run: {why}." for kind, why in zip(kinds, counts.refusals, strict=True) if why
    )
    overall = [rate(counts.corrupted[:, ran, level]) for level in range(_LEVELS)]
    return {
        "family": family,
        "severities_per_cloud": each,
        "clean_accuracy": clean,
        "mean_accuracy": mean,
        "mce": mce,
        "relative_mce": relative_mce,
        "corruptions": rows,
        "not_run": {kind.name: str(why) for kind, why in zip(kinds, counts.refusals, strict=True) if why},
        "board": _board(family, note, rows, [mean, *overall]),
    }


def _corruption_errors(counts: Counts, kinds: Sequence[type[Corruption]]) -> tuple[Score, Score]:
    """mCE and RmCE (Ren et al., 2022). Both are means over the clouds, which gives their intervals."""
    right, total = np.moveaxis(counts.corrupted.sum(2), 2, 0)
    accuracy, dgcnn = right / total, np.array([DGCNN_ACCURACY[kind.name] for kind in kinds])
    return (
        _mean_ratio(1 - accuracy, 1 - dgcnn, 0.0),
        _mean_ratio(counts.clean[:, :1] - accuracy, DGCNN_CLEAN_ACCURACY - dgcnn, -math.inf),
    )


def _mean_ratio(errors: np.ndarray, references: np.ndarray, least: float) -> Score:
    """The mean of `errors` (M, K) over `references`. Clouds that all agree get the "rule of three" for an interval."""
    from scipy.stats import t

    values, count = (errors / references).mean(1), len(errors)
    mean, half = float(values.mean()), min(3 / count, 1) * float((1 / references).mean())
    if np.ptp(values) > 0:
        half = float(t.ppf(0.975, count - 1) * values.std() / math.sqrt(count - 1))
    return {"value": mean, "low": max(mean - half, least), "high": mean + half}


def score(rate: StoredRate) -> Score:
    return {"value": rate["value"], "low": rate["low"], "high": rate["high"]}


def shown_name(corruption: CorruptionAccuracy) -> str:
    return corruption["name"].partition("/")[2] + " (approximate)" * corruption["approximate"]


def _board(family: str, note: str, rows: list[CorruptionAccuracy], overall: list[StoredRate]) -> Scoreboard:
    named = {shown_name(each): [each["accuracy"], *each["severities"]] for each in rows} | {"all": overall}
    lines: list[ScoreRow] = [{"names": [name], "scores": list(map(score, rates))} for name, rates in named.items()]
    headings = ["All severities", *(f"Severity {severity}" for severity in SEVERITIES)]
    return {
        "caption": f"Accuracy under natural corruptions ({family})",
        "note": note,
        "keys": ["Corruption"],
        "columns": [{"heading": heading, "percent": True} for heading in headings],
        "rows": lines,
    }
