"""What an audit's rows add up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from pointnudge.auditing.checks import beaten_by_less_knowledge
from pointnudge.auditing.planning import Audit
from pointnudge.evaluation.audit_schema import Findings, Level, WeakClass
from pointnudge.evaluation.certification import Certificate
from pointnudge.evaluation.examples import class_name
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Row, StoredRate, chosen
from pointnudge.evaluation.threat_curves import LEVELS, threat_findings, up_to, weakest, worst_case
from pointnudge.evaluation.totals import stored


def _levels(rows: Sequence[Row], floor: Callable[[int], StoredRate | None]) -> list[Level]:
    levels: list[Level] = []
    for name in LEVELS:
        if own := chosen(rows, {"level": name}):
            few = cast(Any, chosen(own, {"kind": "few"}))
            levels.append(
                {
                    "name": name,
                    "budgets": {row["kind"]: row["budget"] for row in own},
                    "worst_case": worst_case(up_to(rows, name)),
                    "certified": floor(few[0]["points"]) if few else None,
                }
            )
    return levels


def _weak_classes(results: Results, levels: list[str]) -> list[WeakClass]:
    """Per class: of the clouds that the model had right, how many have fallen by each level, and into what."""
    (data,) = results.data.values()
    clean, *attacked = sorted(results.rows, key=lambda row: ["", *levels].index(row["level"]))
    right = Counter(
        label for label, is_right in zip(data["labels"], clean["per_cloud"]["right"], strict=False) if is_right
    )
    falls: dict[int, list[tuple[str, int]]] = defaultdict(list)  # by label: each cloud's first level, and its answer
    for cloud, label in enumerate(data["labels"]):
        first = next((row for row in attacked if not row["per_cloud"]["right"][cloud]), None)
        if first is not None and clean["per_cloud"]["right"][cloud]:
            falls[label].append((first["level"], cast(list, first["per_cloud"]["prediction"])[cloud]))
    listed: list[WeakClass] = [
        {
            "name": class_name(data["classes"], label),
            "right": right[label],
            "fallen": {name: sum(level in levels[: n + 1] for level, _ in fell) for n, name in enumerate(levels)},
            "into": [class_name(data["classes"], answer) for answer, _ in Counter(a for _, a in fell).most_common(2)],
        }
        for label, fell in falls.items()
    ]
    # Sorted by the share fallen, with one cloud added on each side so that a class of one cloud does not lead.
    return sorted(listed, key=lambda entry: [-(n + 1) / (entry["right"] + 2) for n in entry["fallen"].values()])


def findings(results: Results, audit: Audit, certificate: Certificate | None) -> Findings:
    """Everything but the advice and the corruptions."""

    def floor(points: int) -> StoredRate | None:
        return None if certificate is None else stored(certificate.rate(points))

    rows, task = results.rows, audit.study.task
    clean, levels = rows[0]["rates"]["accuracy"], _levels(rows, floor)
    threats = [threat_findings(rows, about, floor) for about in audit.threats]
    doubts = [*audit.doubts, *beaten_by_less_knowledge(rows)]
    return {
        "task": {"name": task.name, "unit": task.unit},
        "clean_accuracy": clean,
        "robust_accuracy": worst_case(rows),
        "trusted": not doubts,
        "doubts": doubts,
        "complete": not audit.not_run,
        "not_run": audit.not_run,
        "warnings": [*doubts, *audit.adaptations],
        "levels": levels,
        "threats": threats,
        "weakest": weakest(threats, clean),
        "weak_classes": _weak_classes(results, [level["name"] for level in levels]),
        "advice": [],
        "corruptions": None,
        "cloud_radius": audit.radius,
    }
