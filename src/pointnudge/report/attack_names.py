"""What the list of clouds calls each row's attack, and which filters include it."""

from pointnudge.evaluation.audit_schema import Findings
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Row
from pointnudge.report.entries import Attack
from pointnudge.report.layout import describing
from pointnudge.report.names import Names, method_name
from pointnudge.result import Result

_AS = {"source": "made on {}", "target": "judged by {}", "defense": "behind {}", "attack": "{}", "goal": "{}"}


def _in_audit(audit: Findings, names: Names, number: int, row: Row) -> Attack:
    """A cloud that falls at one level has fallen at all larger ones."""
    levels = [level["name"] for level in audit["levels"]]
    described = {level["budget"]: level["described"] for threat in audit["threats"] for level in threat["levels"]}
    described |= {
        level["budget"]: level["described"]
        for threat in audit["threats"]
        if threat["name"] == row["threat"] or (row["threat"], row["kind"]) == ("noise", threat["kind"])
        for level in threat["levels"]
    }
    within = levels[levels.index(row["level"]) :] if row["level"] in levels else []
    budget = f"{row['level']} budget: {described.get(row['budget'], row['budget'])}" if within else ""
    return {
        "threat": names("threat", row["threat"]),
        "budget": budget,
        "within": [f"up to {level}" for level in within],
        "option": f" --row {number}",
    }


def _in_experiment(columns: list[str], names: Names, number: int, row: Row) -> Attack:
    parts = [
        _AS.get(column, f"{column} {{}}").format(names(column, value))
        for column in sorted(columns, key=lambda column: column != "attack")
        if (value := row.get(column)) not in (None, "", "none")
    ]
    budget = "" if row["attack"] == "none" else names("budget", row["budget"])
    return {
        "threat": ", ".join(["No attack"] * (not budget) + parts),
        "budget": budget,
        "within": [budget] * bool(budget),
        "option": f" --row {number}",
    }


def attacks_of_run(results: Results) -> dict[int, Attack]:
    names, rows = Names(results), enumerate(results.rows)
    if results.audit is not None:
        return {number: _in_audit(results.audit, names, number, row) for number, row in rows}
    columns = [column for column in describing(results) if column != "budget"]
    return {number: _in_experiment(columns, names, number, row) for number, row in rows}


def attacks_of_result(result: Result) -> dict[int, Attack]:
    return {0: {"threat": method_name(result.attack), "budget": result.budget, "within": [], "option": ""}}
