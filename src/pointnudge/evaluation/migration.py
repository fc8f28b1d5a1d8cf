"""Bringing a `results.json` of an earlier format up to date."""

from typing import Any

from pointnudge.evaluation.audit_schema import ThreatAbout
from pointnudge.evaluation.threat_curves import threat_findings, weakest

_FORMAT_1_THREATS: list[ThreatAbout] = [
    {"name": "few-point", "title": "A few points move", "attacker": "the model's gradients"},
    {"name": "dense", "title": "Every point moves a little", "attacker": "the model's gradients"},
    {"name": "query", "title": "A few points move, found by asking", "attacker": "the model's scores"},
    {"name": "transfer", "title": "Every point moves, planned on another model", "attacker": "another model"},
]
_UNCHECKED = "This audit was made by pointnudge 0.1, which did not test the model's gradients. Run it again."


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 2 adds to an audit's findings. What format 1 did not record follows from its rows."""
    if (audit := content["audit"]) is None:
        return content | {"format_version": 2}
    rows, unit = content["rows"], audit["clean_accuracy"]["of"]
    floors = {level["budgets"].get("few"): level["certified"] for level in audit["levels"]}
    floor = {row["points"]: floors[row["budget"]] for row in rows if row["kind"] == "few"}
    ran = {row["threat"] for row in rows}
    threats = [threat_findings(rows, about, floor.get) for about in _FORMAT_1_THREATS if about["name"] in ran]
    added = {
        "task": {"name": "segmentation" if unit == "points" else "classification", "unit": unit},
        "trusted": False,
        "doubts": [_UNCHECKED, *audit["warnings"]],
        "complete": set(audit["not_run"].values()) <= {"not asked for"},
        "threats": threats,
        "weakest": weakest(threats, audit["clean_accuracy"]),
        "advice": [],
        "corruptions": None,
    }
    return content | {"audit": audit | added, "format_version": 2}
