"""What an audit's rows add up to."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from pointnudge.evaluation.certification import Certificate
from pointnudge.evaluation.comparison import paired_p_value
from pointnudge.evaluation.examples import class_name
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import accuracies
from pointnudge.metrics import Rate

Rows = list[Any]


def _worst(rows: Rows) -> dict[str, Any]:
    """The accuracy when each cloud gets the worst of `rows`."""
    right = np.min([row["per_cloud"]["right"] for row in rows], axis=0)
    return asdict(Rate.over(right, rows[0]["per_cloud"]["of"], rows[0]["rates"]["accuracy"]["of"]))


def _masking(rows: Rows) -> list[str]:
    """Sentences on attacks that know less than the white-box one and still beat it."""
    warnings: dict[str, str] = {}
    for strong in rows:
        if strong["threat"] not in ("few-point", "dense") or "blind" in strong["access"]:
            continue
        for weak in rows:
            if weak is strong or (weak["level"], weak["kind"]) != (strong["level"], strong["kind"]):
                continue
            theirs, ours = accuracies(weak), accuracies(strong)
            gap = ours.mean() - theirs.mean()
            if gap > 0.02 and paired_p_value(ours, theirs) < (0.2 if gap > 0.15 else 0.05):
                name = "blind" if "blind" in weak["access"] and weak["threat"] != "query" else weak["threat"]
                warnings.setdefault(
                    name + strong["kind"],
                    f"Masked gradients: at {strong['budget']} the {name} attack leaves {theirs.mean():.0%} "
                    f"accuracy and the white-box one {ours.mean():.0%}. The worst case counts the lower; "
                    "the true figure may be lower still.",
                )
    return list(warnings.values())


def _weak_classes(results: Results, levels: list[str]) -> list[dict[str, Any]]:
    """Per class: of the clouds that the model had right, how many have fallen by each level, and into what."""
    (data,) = results.data.values()
    rows: Rows = results.rows
    clean, attacked = rows[0]["per_cloud"], [row for row in rows if row["level"]]
    classes: dict[int, dict[str, Any]] = {}
    for cloud, label in enumerate(data["labels"]):
        if not clean["right"][cloud]:
            continue
        entry = classes.setdefault(label, {"right": 0, "fallen": dict.fromkeys(levels, 0), "into": Counter()})
        entry["right"] += 1
        falls = [row for row in attacked if not row["per_cloud"]["right"][cloud]]
        if falls:
            first = min(falls, key=lambda row: levels.index(row["level"]))
            entry["into"][class_name(data["classes"], first["per_cloud"]["prediction"][cloud])] += 1
            for level in levels[levels.index(first["level"]) :]:
                entry["fallen"][level] += 1
    listed = [
        entry
        | {
            "name": class_name(data["classes"], label),
            "into": [name for name, _ in entry["into"].most_common(2)],
        }
        for label, entry in classes.items()
        if entry["into"]
    ]
    # By the share fallen, shrunk towards a half so that a class of one cloud does not lead.
    return sorted(listed, key=lambda entry: [-(n + 1) / (entry["right"] + 2) for n in entry["fallen"].values()])


def findings(results: Results, certificate: Certificate | None) -> dict[str, Any]:
    rows: Rows = results.rows
    names = list(dict.fromkeys(row["level"] for row in rows if row["level"]))
    levels = []
    for number, name in enumerate(names):
        so_far = [row for row in rows if row["level"] in ("", *names[: number + 1])]
        budgets = {row["kind"]: row for row in so_far if row["level"] == name}
        floor = certificate.rate(budgets["few"]["points"]) if certificate and "few" in budgets else None
        levels.append(
            {
                "name": name,
                "budgets": {kind: row["budget"] for kind, row in budgets.items()},
                "worst_case": _worst(so_far),
                "certified": floor and asdict(floor),
            }
        )
    return {
        "clean_accuracy": rows[0]["rates"]["accuracy"],
        "robust_accuracy": levels[-1]["worst_case"],
        "levels": levels,
        "warnings": _masking(rows),
        "weak_classes": _weak_classes(results, names),
    }
