"""An audit's findings as tables."""

from dataclasses import replace

from pointnudge.evaluation.audit_schema import Findings, ThreatLevel
from pointnudge.evaluation.results import Results
from pointnudge.evaluation.scoreboard import Scoreboard
from pointnudge.report.cells import MISSING, Cell, Table, score_cell
from pointnudge.report.detection import distance_table
from pointnudge.report.tables import sample_note, scoreboard
from pointnudge.report.verdict import budget_note, sentence, threat_title, verdict, words_for

_WORST_CASE = "Worst case"


def _level_cell(level: ThreatLevel) -> Cell:
    rates = {"noise": level["noise"], "proven": level["certified"]}
    beside = {name: f"{rate['value']:.0%}" for name, rate in rates.items() if rate and rate["value"] is not None}
    return replace(score_cell(level["accuracy"]), beside=beside, remark=level["described"])


def threat_table(audit: Findings, *, attackers: bool = True) -> Table:
    """A row for each threat and a column for each level, for a screen."""
    levels, measure = [level["name"] for level in audit["levels"]], words_for(audit).measure
    headings = ["Threat", *(f"{level.capitalize()} budget" for level in levels)]
    table = Table(f"{measure.capitalize()} under each threat", headings, [], budget_note(audit), sortable=False)
    for threat in audit["threats"]:
        cells = {level["level"]: _level_cell(level) for level in threat["levels"]}
        name = Cell(threat_title(threat), remark=sentence(f"the attacker has {threat['attacker']}") * attackers)
        table.rows.append([name, *(cells.get(level, Cell(MISSING)) for level in levels)])
    name = Cell(_WORST_CASE, remark=f"Each {words_for(audit).example} gets whichever attack harms it most." * attackers)
    if worst := [replace(score_cell(level["worst_case"]), best=True) for level in audit["levels"]]:
        table.rows.append([name, *worst])
    return replace(table, bold="the worst case")


def paper_table(results: Results, audit: Findings) -> Table:
    """A row for each threat and budget, with the audit's headline in the caption."""
    measure, said = words_for(audit).measure.capitalize(), verdict(audit)
    proven = any(level["certified"] for threat in audit["threats"] for level in threat["levels"])
    headings = ["Threat", "Budget", measure, "Under random noise", *["Certified floor"] * proven]
    blank = [Cell(MISSING)] * (len(headings) - 3)
    rows = [[Cell("No attack"), Cell(MISSING), score_cell(audit["clean_accuracy"]), *blank]]
    for threat in audit["threats"]:
        for level in threat["levels"]:
            rates = [level["accuracy"], level["noise"], *[level["certified"]] * proven]
            rows.append([Cell(threat_title(threat)), Cell(level["described"]), *map(score_cell, rates)])
    for each in audit["levels"]:
        worst = replace(score_cell(each["worst_case"]), best=each is audit["levels"][-1])
        rows.append([Cell(_WORST_CASE), Cell(each["name"]), worst, *blank])
    doubts = [] if said.sound else [f"{said.status}.", *said.reasons]
    about = [f"{said.headline}.", said.explanation, *doubts, sample_note(results, results.table()), budget_note(audit)]
    return Table(results.title, headings, rows, " ".join(about), 2, f"the robust {measure.lower()}")


def class_table(audit: Findings, most: int | None = None) -> Table:
    """The classes that fail first: all that fail, or the first `most`."""
    levels, classes = (
        [level["name"] for level in audit["levels"]],
        [] if "detection" in audit else audit["weak_classes"],
    )
    about = "Clouds fooled up to each budget, of those in the class that the model had right."
    if most is not None and len(classes) > most:
        about += f" These are the first {most} of {len(classes)}; the report has them all."
    headings = ["Class", "Mostly taken for", *(f"{level.capitalize()} budget" for level in levels)]
    table = Table("Classes that fail first", headings, [], about, keys=2)
    for entry in classes[:most]:
        fallen = [(entry["fallen"][level], entry["right"]) for level in levels]
        cells = [Cell(f"{count} of {right}", value=count / right, heat=True) for count, right in fallen]
        table.rows.append([Cell(entry["name"]), Cell(", ".join(entry["into"])), *cells])
    return table


def _corruption_table(results: Results, board: Scoreboard) -> Table:
    table = scoreboard(results, board)
    return replace(table, about=f"{table.about} Corruptions are not part of the worst case.")


def further_tables(results: Results, audit: Findings) -> list[Table]:
    """What an audit has beside its threats and its classes."""
    titles = {threat["name"]: threat_title(threat) for threat in audit["threats"]}
    tables = [distance_table(audit["detection"], titles)] if "detection" in audit else []
    return tables + ([_corruption_table(results, audit["corruptions"]["board"])] if audit["corruptions"] else [])
