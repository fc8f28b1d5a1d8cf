"""From an audit's rows to accuracy against budget, threat by threat."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pointnudge.budget import LIMITS
from pointnudge.evaluation.audit_schema import HalfLost, ThreatAbout, ThreatFindings, ThreatLevel
from pointnudge.evaluation.rows import LIMIT_COLUMNS, Row, StoredRate, chosen
from pointnudge.evaluation.totals import stored
from pointnudge.metrics import Rate

LEVELS = ("small", "medium", "large")

# For each limit that a threat's budgets can grow along: the axis's name, and a size in words.
_AXES = {
    "points": ("points changed", "{:g} points"),
    "radius": ("largest shift of a point", "a shift of {:g}"),
    "box": ("largest shift along an axis", "a shift of {:g} along each axis"),
    "l2": ("L2 norm of all shifts", "an L2 norm of {:g}"),
    "angle": ("degrees of rotation", "{:g} degrees"),
}


def up_to(rows: Sequence[Row], level: str) -> list[Row]:
    """The clean row, and those of `level` and the smaller ones."""
    return [row for row in rows if row["level"] in ("", *LEVELS[: LEVELS.index(level) + 1])]


def worst_right(rows: Sequence[Row]) -> np.ndarray:
    """How many of each cloud's labels are right when it gets the worst of `rows`."""
    return np.min([row["per_cloud"]["right"] for row in rows], axis=0)


def worst_case(rows: Sequence[Row]) -> StoredRate:
    totals = rows[0]["per_cloud"]["of"]
    unit = rows[0]["rates"]["accuracy"]["of"]
    return stored(Rate.over(worst_right(rows), None if totals is None else np.array(totals), unit))


def _limits(row: Row) -> dict[str, Any]:
    return {name: value for name in LIMITS if (value := row.get(LIMIT_COLUMNS[name])) is not None}


def _amount(limit: str, size: float) -> str:
    return "1 point" if (limit, size) == ("points", 1) else _AXES[limit][1].format(size)


def _described(limits: dict[str, Any]) -> str:
    """A budget in words."""
    words = {name: _amount(name, size) for name, size in limits.items() if name in _AXES}
    if "radius" in limits:
        words["radius"] = f"{'each' if 'points' in limits else 'every point'} within {limits['radius']:g}"
    if "sideways" in limits:
        words["sideways"] = f"at most {limits['sideways']:g} across its ray" if limits["sideways"] else "along its ray"
    return ", ".join(words.values()).replace("1 point, each", "1 point") or "no limit"


def _half_lost(clean: float, levels: list[ThreatLevel], limit: str) -> HalfLost:
    sizes = [level["size"] for level in levels]
    values = [level["accuracy"]["value"] or 0.0 for level in levels]
    first = next((number for number, value in enumerate(values) if value <= clean / 2), None)
    if first is None:
        return {"size": sizes[-1], "relation": "above", "described": f"more than {_amount(limit, sizes[-1])}"}
    if first == 0:
        return {"size": sizes[0], "relation": "below", "described": f"{_amount(limit, sizes[0])} or less"}
    share = (values[first - 1] - clean / 2) / (values[first - 1] - values[first])
    size = float(f"{sizes[first - 1] ** (1 - share) * sizes[first] ** share:.2g}")  # budgets grow geometrically
    said = math.ceil(size) if limit == "points" else size
    return {"size": size, "relation": "at", "described": f"about {_amount(limit, said)}"}


def threat_findings(
    rows: Sequence[Row], about: ThreatAbout, floor: Callable[[int], StoredRate | None] = lambda points: None
) -> ThreatFindings:
    """One threat's curve. `floor` gives the certified accuracy against a number of changed points, if there is one."""
    own = chosen(rows, {"threat": about["name"]})
    by_level = {level: found[0] for level in LEVELS if (found := chosen(own, {"level": level}))}
    limits = [_limits(row) for row in by_level.values()]
    shared = [name for name in _AXES if all(name in each for each in limits)]
    limit = next((name for name in shared if len({each[name] for each in limits}) > 1), (shared or ["l2"])[0])
    levels: list[ThreatLevel] = []
    for (level, row), its_limits in zip(by_level.items(), limits, strict=True):
        filled = chosen(rows, {"threat": "noise", "kind": row["kind"], "level": level})
        levels.append(
            {
                "level": level,
                "budget": row["budget"],
                "described": _described(its_limits),
                "size": its_limits.get(limit, row["means"]["l2"] or 0.0),
                "accuracy": worst_case(up_to([rows[0], *own], level)),
                "noise": filled[0]["rates"]["accuracy"] if filled else row["rates"]["noise_accuracy"],
                "certified": floor(its_limits["points"]) if "points" in its_limits else None,
            }
        )
    half = _half_lost(rows[0]["rates"]["accuracy"]["value"] or 0.0, levels, limit)
    return {**about, "kind": own[0]["kind"], "axis": _AXES[limit][0], "levels": levels, "half": half}


def weakest(threats: Sequence[ThreatFindings], clean: StoredRate) -> str | None:
    """The threat that halves the accuracy at the lowest level. Among equals, the one that leaves the least."""

    def rank(threat: ThreatFindings) -> tuple[int, float]:
        left = {LEVELS.index(each["level"]): each["accuracy"]["count"] for each in threat["levels"]}
        halved = min((level for level, count in left.items() if count <= clean["count"] / 2), default=len(LEVELS))
        return halved, float(np.mean(list(left.values())))

    harmful = [threat for threat in threats if threat["levels"][-1]["accuracy"]["count"] < clean["count"]]
    return min(harmful, key=rank)["name"] if harmful else None
