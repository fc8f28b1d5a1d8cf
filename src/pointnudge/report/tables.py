"""An experiment's results as tables."""

from collections.abc import Sequence
from dataclasses import replace

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import MEASURES, RATES, Record, chosen, grouped
from pointnudge.evaluation.scoreboard import Scoreboard
from pointnudge.report.cells import MISSING, Cell, Table, counted, mark_best, score_cell, text, value_cell
from pointnudge.report.layout import Layout, describing, layouts
from pointnudge.report.names import METHOD_COLUMNS, Names, heading, meanings
from pointnudge.report.verdict import words_for

__all__ = ["Table", "every_row", "heading", "planned_tables", "record_table", "sample_note", "scoreboard", "text"]

_BRIEF = ("accuracy", "t_rans", "noise_t_rans", "target_hit", "miou", "l2")
_RARELY_READ = ("noise_flip_rate", "noise_target_hit", "max_coordinate", "gradients", "loss", "median_queries")
_SUCCESSES, _ACCURACIES = ("flip_rate", "t_rans", "target_hit"), ("accuracy", "miou", "instance_miou")


def _measure_cell(record: Record, name: str, *, heat: bool = False) -> Cell:
    """A flat record's measure, with its interval and the paper's figure, if it has them."""
    score = {"value": record.get(name), "low": record.get(f"{name}_low"), "high": record.get(f"{name}_high")}
    cell = score_cell(score) if name in (*RATES, *_ACCURACIES) else value_cell(record.get(name))
    beside = {} if (published := record.get(f"paper_{name}")) is None else {"paper": f"{published:g}"}
    if heat and record.get(f"noise_{name}") is not None and record["attack"] != "none":
        beside["noise"] = f"{100 * record[f'noise_{name}']:.0f}"
    return replace(cell, beside=beside, heat=heat and name in RATES)


def sample_note(results: Results, records: Sequence[Record]) -> str:
    """Sentences on the clouds that `records` were measured on, and on how long their attacks ran."""
    unit = f"{words_for(results.audit).example}s"
    samples = [f"{counted(clouds, unit)} of {data}" for clouds, data in grouped(records, ["clouds", "data"])]
    sentences = [f"Measured on {' and '.join(samples)}."] if samples else []
    if (share := results.provenance.get("schedule")) and any(record["attack"] != "none" for record in records):
        ran = "its full schedule" if share == 1 else f"{100 * share:g}% of its steps and rounds"
        sentences.append(f"Each attack ran {ran}.")
    return " ".join(sentences)


def _about(results: Results, layout: Layout, measures: Sequence[str]) -> str:
    """What a table measures, what all of its rows have in common, and their sample."""
    names, (records, rows, columns) = Names(results), layout
    common = {
        column: value
        for column in (*METHOD_COLUMNS, "budget")
        if column not in rows + columns and len(grouped(records, [column])) == 1
        if (value := records[0][column]) != "none"
    }
    if all(record["source"] == record["target"] for record in records):
        common.pop("target", None)
    sentences = meanings(measures) or ([f"{heading(measures[0])}."] if len(measures) == 1 else [])
    sentences += [f"Columns: {', '.join(names.heading(column).lower() for column in columns)}."] * bool(columns)
    sentences += [f"{names.heading(column)}: {names(column, value)}." for column, value in common.items()]
    return " ".join([*sentences, sample_note(results, records)])


def _ranked(table: Table, keys: list[str], measures: list[str]) -> Table:
    """`table` with the best marked among the rows that differ only in the last method that names them."""
    varied = [n for n in range(len(keys)) if len({row[n].text for row in table.rows}) > 1]
    if not varied:
        return table
    rivals = max(varied, key=lambda n: (keys[n] in ("attack", "defense"), keys[n] in METHOD_COLUMNS, n))
    defending = keys[rivals] in ("defense", "target")
    contests: dict[tuple, list[list[Cell]]] = {}
    for row in table.rows:
        contests.setdefault(tuple(row[n].text for n in varied if n != rivals), []).append(row)
    for column, measure in enumerate(measures, len(keys)):
        for contest in contests.values() if measure in (*_SUCCESSES, *_ACCURACIES) else ():
            mark_best(contest, column, highest=(measure in _ACCURACIES) == defending)
    winner = "the most robust result" if defending else "the strongest attack"
    others = " and ".join(table.headings[n].lower() for n in varied if n != rivals)
    return replace(table, bold=f"{winner} in each column" + (f", for each {others}" if others else ""))


def _planned_table(results: Results, spec: Record, layout: Layout, caption: str) -> Table:
    names, measures = Names(results), spec["measures"]
    columns = [(key, name) for key in grouped(layout.records, layout.columns) for name in measures]
    headings = [
        ", ".join([*map(names, layout.columns, key, strict=True), *[heading(name)] * (len(measures) > 1 or not key)])
        for key, name in columns
    ]
    about = _about(results, layout, measures)
    table = Table(caption, [*map(names.heading, layout.rows), *headings], [], about, len(layout.rows))
    for key, members in grouped(layout.records, layout.rows).items():
        found = grouped(members, layout.columns)
        cells = [
            _measure_cell(found[column][0], name, heat=spec["heat"]) if column in found else Cell(MISSING)
            for column, name in columns
        ]
        table.rows.append([*_key_cells(names, layout.rows, key), *cells])
    return _ranked(table, layout.rows, [name for _, name in columns])


def _key_cells(names: Names, columns: list[str], values: Sequence) -> list[Cell]:
    return [replace(value_cell(value), text=names(name, value)) for name, value in zip(columns, values, strict=True)]


def planned_tables(results: Results) -> list[Table]:
    """The run's scoreboards, and the tables that its experiment file asks for."""
    tables = [scoreboard(results, board) for board in results.presentation.get("scoreboards", [])]
    for spec in results.presentation.get("tables", []):
        parts = list(layouts(results, chosen(results.table(), spec["where"]), spec["rows"], spec["columns"]))
        for number, layout in enumerate(parts, 1):
            caption = spec["caption"] + f" ({number} of {len(parts)})" * (len(parts) > 1)
            tables.append(_planned_table(results, spec, layout, caption))
    return tables


def scoreboard(results: Results, board: Scoreboard) -> Table:
    names, keys, columns = Names(results), board["keys"], board["columns"]
    headings = [*keys, *(column["heading"] for column in columns)]
    table = Table(board["caption"], headings, [], board["note"], len(keys), "the best in each column")
    for row in board["rows"]:
        scores = zip(row["scores"], columns, strict=True)
        cells = [score_cell(score, percent=column["percent"]) for score, column in scores]
        table.rows.append([*(Cell(names.method(name)) for name in row["names"]), *cells])
    for number, column in enumerate(columns, len(keys)):
        if "better" in column:
            mark_best([row for row in table.rows if not row[number].remark], number, highest=column["better"] == "high")
    return table


def every_row(results: Results, *, brief: bool = False) -> Table:
    records, names = results.table(), Names(results)
    keys = list(dict.fromkeys([*describing(results), "access"]))
    wanted = _BRIEF if brief else [name for name in MEASURES if name not in _RARELY_READ]
    measures = [name for name in wanted if any(record.get(name) is not None for record in records)]
    about = _about(results, Layout(records, keys, []), [*measures, "access"]) if records else ""
    table = Table("Every row", [*map(names.heading, keys), *map(heading, measures), "Counted"], [], about, len(keys))
    for row, record in zip(results.rows, records, strict=True):
        accuracy, success = row["rates"]["accuracy"], row["rates"]["t_rans"]
        total = Cell(counted(accuracy["total"], accuracy["of"]), beside={"right before": f"{success['total']:,}"})
        named = _key_cells(names, keys, [record.get(name) for name in keys])
        table.rows.append([*named, *(_measure_cell(record, name) for name in measures), total])
    return table


def record_table(caption: str, records: Sequence[Record]) -> Table:
    return Table(caption, [*map(heading, records[0])], [[*map(value_cell, each.values())] for each in records])
