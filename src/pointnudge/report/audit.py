"""An audit in words, tables and a chart."""

from collections.abc import Mapping
from typing import Any

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Record, grouped
from pointnudge.report.cells import Cell, Table
from pointnudge.report.cells import score_cell as rate_cell

KINDS = {"few": "A few points move", "all": "Every point moves a little"}


def threat_name(row: Mapping[str, Any]) -> str:
    if row["threat"] == "noise":
        return "random noise"
    if row["threat"] == "transfer":
        return f"transfer from {row['source']}"
    return row["access"]


def _budget(row: Mapping[str, Any]) -> str:
    count = f"{row['points']} point{'s' * (row['points'] != 1)} " if "points" in row else ""
    return f"{count}by {row['radius']:g}"


def headline(results: Results) -> str:
    assert results.audit is not None
    clean, robust = results.audit["clean_accuracy"], results.audit["robust_accuracy"]
    return (
        f"Accuracy on {clean['total']:,} {clean['of']} falls from {rate_cell(clean)} to {rate_cell(robust)} "
        "when each cloud gets the worst of these attacks."
    )


def accuracy_table(results: Results) -> Table:
    assert results.audit is not None
    levels = results.audit["levels"]
    table = Table(
        "Accuracy under attack, with 95% intervals",
        ["Threat", *(f"{each['name']} budget" for each in levels)],
    )
    for kind, title in KINDS.items():
        rows: list[Record] = [{**row, "name": threat_name(row)} for row in results.rows if row["kind"] == kind]
        threats = grouped(rows, ["name"])
        if threats:
            table.rows.append([Cell(title), *(Cell(_budget(row)) for row in next(iter(threats.values())))])
        for (name,), members in threats.items():
            table.rows.append([Cell(f"  {name}"), *(rate_cell(row["rates"]["accuracy"]) for row in members)])
        if kind == "few" and levels[0]["certified"]:
            table.rows.append([Cell("  certified floor"), *(rate_cell(each["certified"]) for each in levels)])
    table.rows.append([Cell("Worst case per cloud"), *(rate_cell(each["worst_case"]) for each in levels)])
    return table


def class_table(results: Results, most: int | None = None) -> Table:
    assert results.audit is not None
    levels = [level["name"] for level in results.audit["levels"]]
    table = Table("Classes that fail first: clouds fooled, of those it had right", ["Class", *levels, "Mostly into"])
    for entry in results.audit["weak_classes"][:most]:
        fallen = [Cell(f"{entry['fallen'][level]} of {entry['right']}") for level in levels]
        table.rows.append([Cell(entry["name"]), *fallen, Cell(", ".join(entry["into"]))])
    return table


def advice(results: Results) -> list[str]:
    """Warnings, threats that did not run, and the next step for each kind of threat that matters."""
    assert results.audit is not None
    sentences = [*results.audit["warnings"]]
    sentences += [f"The {threat} threat was not run: {why}." for threat, why in results.audit["not_run"].items()]
    clean = results.audit["clean_accuracy"]["value"]
    harmful = {
        row["kind"]: row for row in reversed(results.rows) if (row["rates"]["accuracy"]["value"] or 0) < 0.75 * clean
    }
    if (row := harmful.get("few")) and row["defense"] == "none" and not results.audit["levels"][0]["certified"]:
        voting = ", or a voting model, which `pointnudge certify` can prove" if row["per_cloud"]["prediction"] else ""
        sentences.append(f"Moving {_budget(row)} costs over a quarter of the accuracy. Try `--defense sor`{voting}.")
    if row := harmful.get("all"):
        sentences.append(
            f"Moving every point {_budget(row)} costs over a quarter of the accuracy. "
            "Try fine-tuning against it, with `pointnudge train --adversary`."
        )
    return sentences
