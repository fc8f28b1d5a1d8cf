"""Results as tables of text, which the terminal, the page and the exports all show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import LIMIT_COLUMNS, OUTCOME, Record, chosen, grouped

HEADINGS = {
    "accuracy": "Accuracy",
    "clean_accuracy": "Clean accuracy",
    "flip_rate": "Flip rate",
    "t_rans": "Attack success rate",
    "target_hit": "Target hit",
    "noise_accuracy": "Accuracy, equal noise",
    "noise_flip_rate": "Flip rate, equal noise",
    "noise_t_rans": "Success rate, equal noise",
    "noise_target_hit": "Target hit, equal noise",
    "l2": "L2",
    "max_shift": "Largest shift",
    "max_coordinate": "Largest coordinate shift",
    "changed": "Points changed",
    "miou": "mIoU",
    "defense": "Defence",
    "p_a": "p_a",
    "p_s": "p_s",
}
_MEASURES = (
    "clean_accuracy", "accuracy", "noise_accuracy", "flip_rate", "t_rans", "noise_t_rans", "target_hit", "miou",
    "l2", "max_shift", "changed", "chamfer", "hausdorff", "queries",
)  # fmt: skip
_BRIEF = ("accuracy", "t_rans", "noise_t_rans", "target_hit", "miou", "l2")
_NOT_DESCRIBING = {*OUTCOME, "best", "kind", "knowledge", "settings"}
_IN_BUDGET = tuple(LIMIT_COLUMNS.values())


@dataclass(frozen=True)
class Cell:
    text: str
    details: tuple[str, ...] = ()
    heat: float | None = None

    def __str__(self) -> str:
        return self.text + (f" ({'; '.join(self.details)})" if self.details else "")


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[Cell]] = field(default_factory=list)


def heading(name: str) -> str:
    return HEADINGS.get(name, name.replace("_", " ").capitalize())


def text(value: Any) -> str:
    return (
        "–"
        if value is None
        else f"{value:.3g}"
        if isinstance(value, float) and value < 1000
        else (f"{value:,.0f}" if isinstance(value, float) else str(value))
    )


def rate_cell(rate: Mapping[str, Any] | None) -> Cell:
    if rate is None or rate["value"] is None:
        return Cell("–")
    return Cell(f"{rate['value']:.1%}", (f"{100 * rate['low']:.0f}–{100 * rate['high']:.0f}",))


def measure_cell(record: Record, name: str, *, heat: bool = False) -> Cell:
    """A flat record's measure, with its interval and the paper's figure, if it has them."""
    published = record.get(f"paper_{name}")
    if f"{name}_low" not in record:
        shown = f"{record[name]:.1%}" if name == "miou" and name in record else text(record.get(name))
        return Cell(shown, () if published is None else (f"paper {published:g}",))
    cell = rate_cell({"value": record[name], "low": record[f"{name}_low"], "high": record[f"{name}_high"]})
    details = cell.details + (() if published is None else (f"paper {published:g}",))
    if heat and record.get(f"noise_{name}") is not None and record["attack"] != "none":
        details += (f"noise {100 * record[f'noise_{name}']:.0f}",)
    return Cell(cell.text, details, record[name] if heat else None)


def label(results: Results, value: Any) -> str:
    return results.presentation.get("labels", {}).get(value, text(value))


def separating(results: Results, records: list[Record], names: list[str]) -> list[str]:
    """The columns that `names` need beside them so that no two of `records` share a cell, or a point of a line."""
    added: list[str] = []
    for name in sorted([*_IN_BUDGET, *describing(results)], key=lambda name: len(grouped(records, [name]))):
        if len(grouped(records, [*names, *added, name])) > len(grouped(records, [*names, *added])):
            added.append(name)
    return added


def planned_tables(results: Results) -> list[Table]:
    """The tables that the experiment file asks for."""
    tables = []
    for spec in results.presentation.get("tables", []):
        records, measures = chosen(results.table(), spec["where"]), spec["measures"]
        columns = [(key, name) for key in grouped(records, spec["columns"]) for name in measures]
        headings = [
            " ".join([label(results, part) for part in key] + [heading(name)] * (len(measures) > 1 or not key))
            for key, name in columns
        ]
        rows = spec["rows"] + separating(results, records, spec["rows"] + spec["columns"])
        table = Table(spec["caption"], [*map(heading, rows), *headings])
        for key, members in grouped(records, rows).items():
            found = grouped(members, spec["columns"])
            cells = [
                measure_cell(found[column][0], name, heat=spec["heat"]) if column in found else Cell("–")
                for column, name in columns
            ]
            table.rows.append([*(Cell(label(results, part)) for part in key), *cells])
        tables.append(table)
    return tables


def describing(results: Results) -> list[str]:
    """The columns that tell the rows apart."""
    names = dict.fromkeys(key for row in results.rows for key in row if key not in (*_NOT_DESCRIBING, *_IN_BUDGET))
    return [name for name in names if name == "attack" or len({repr(row.get(name)) for row in results.rows}) > 1]


def every_row(results: Results, *, brief: bool = False) -> Table:
    records = results.table()
    names = list(dict.fromkeys([*describing(results), "access"]))
    measures = [name for name in (_BRIEF if brief else _MEASURES) if any(name in record for record in records)]
    table = Table("Every row", [*map(heading, names), *map(heading, measures), "Counted"])
    for row, record in zip(results.rows, records, strict=True):
        rates = row["rates"]
        counted = Cell(
            f"{rates['accuracy']['total']:,} {rates['accuracy']['of']}",
            (f"right before: {rates['t_rans']['total']:,}",),
        )
        table.rows.append(
            [
                *(Cell(label(results, record.get(name))) for name in names),
                *(measure_cell(record, name) for name in measures),
                counted,
            ]
        )
    return table


def record_table(caption: str, records: Sequence[Record]) -> Table:
    return Table(caption, [*map(heading, records[0])], [[Cell(text(v)) for v in each.values()] for each in records])
