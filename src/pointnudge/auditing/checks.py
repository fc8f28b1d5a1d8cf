"""The check after an audit: an attacker who knows less must not do better."""

from collections.abc import Sequence

from pointnudge.evaluation.comparison import paired_p_value
from pointnudge.evaluation.rows import Row, accuracies, chosen


def beaten_by_less_knowledge(rows: Sequence[Row]) -> list[str]:
    """Doubts from attacks that know less than the white-box one at the same budget, and still clearly beat it."""
    doubts: dict[tuple[str, str], str] = {}
    for strong in rows:
        if not strong["access"].startswith("white-box") or "blind" in strong["access"]:
            continue
        for weak in chosen(rows, {"level": strong["level"], "kind": strong["kind"]}):
            theirs, ours = accuracies(weak), accuracies(strong)
            gap = ours.mean() - theirs.mean()
            if weak["access"] == strong["access"] or gap <= 0.02:
                continue
            if paired_p_value(ours, theirs) < (0.2 if gap > 0.15 else 0.05):
                name = "blind" if "blind" in weak["access"] else weak["threat"]
                doubts.setdefault(
                    (name, strong["kind"]),
                    f"Masked gradients: at {strong['budget']} the {name} attack leaves {theirs.mean():.0%} "
                    f"accuracy and the white-box one {ours.mean():.0%}. The worst case counts the lower; "
                    "the true figure may be lower still.",
                )
    return list(doubts.values())
