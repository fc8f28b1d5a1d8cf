"""The offline HTML page, and the files that go with it."""

import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from pointnudge.evaluation.audit_schema import Findings
from pointnudge.evaluation.failures import fates_in
from pointnudge.evaluation.results import Results
from pointnudge.experiments.saved import SavedRun
from pointnudge.files import write_output
from pointnudge.report import audit_tables, drawing
from pointnudge.report.attack_names import attacks_of_result, attacks_of_run
from pointnudge.report.audit_figures import audit_figure, threat_figure
from pointnudge.report.detection import definition, with_boxes
from pointnudge.report.figures import planned_figure
from pointnudge.report.gallery import Listing
from pointnudge.report.names import method_name
from pointnudge.report.rendering import rendered
from pointnudge.report.summary import summary
from pointnudge.report.tables import every_row, planned_tables, sample_note
from pointnudge.report.verdict import budget_note, threat_title, verdict, words_for
from pointnudge.result import Result


class Chart(NamedTuple):
    caption: str
    figure: Figure
    missing: set[str]  # letters that no installed font has


def _chart(caption: str, figure: Figure) -> Chart:
    return Chart(caption, figure, drawing.with_fonts(figure))


def _command(source: Path, page_folder: Path) -> str:
    """`show` for `source`, as run in the page's folder, so that a shared page gives no path of this machine away."""
    source, page_folder = source.resolve(), page_folder.resolve()
    near = source.is_relative_to(page_folder.parent)
    name = os.path.relpath(source, page_folder) if near else f"PATH/TO/{source.name}"
    return f"pointnudge show {shlex.quote('./' * name.startswith('-') + name)}"


def _audit_context(results: Results, audit: Findings) -> dict[str, Any]:
    return {
        "audit": audit,
        "verdict": verdict(audit),
        "words": words_for(audit),
        "budget_note": budget_note(audit),
        "definition": definition(audit["detection"]) if "detection" in audit else "",
        "levels": [(f"{level['name'].capitalize()} budget", level["worst_case"]) for level in audit["levels"]],
        "charts": [(threat, _chart(threat_title(threat), threat_figure(audit, threat))) for threat in audit["threats"]],
        "threats": audit_tables.threat_table(audit),
        "for_paper": audit_tables.paper_table(results, audit),
        "tables": audit_tables.further_tables(results, audit),
        "classes": audit_tables.class_table(audit),
    }


def _planned_charts(results: Results) -> list[Chart]:
    return [_chart(spec["caption"], planned_figure(results, spec)) for spec in results.presentation.get("charts", [])]


def _experiment_context(results: Results, charts: list[Chart] | None) -> dict[str, Any]:
    return {
        "charts": _planned_charts(results) if charts is None else charts,
        "tables": planned_tables(results),
        "sample": sample_note(results, results.table()),
        "presentation": results.presentation,
    }


def run_page(run: SavedRun, numbers: range, page_folder: Path, charts: list[Chart] | None = None) -> str:
    """The report of an audit or an experiment, with its clouds `numbers` and any `charts` that are drawn already."""
    results, audit = run.results, run.results.audit
    listing = Listing(
        run.fates(numbers),
        numbers,
        attacks_of_run(results),
        _command(run.folder, page_folder),
        words_for(audit).fooled,
        with_boxes(audit["detection"], results.rows) if audit and "detection" in audit else None,
    )
    return rendered(
        "audit.html" if audit else "experiment.html",
        listing,
        title=results.title,
        every_row=every_row(results),
        notes=results.notes,
        provenance=results.provenance,
        **_audit_context(results, audit) if audit else _experiment_context(results, charts),
    )


def result_page(result: Result, source: Path, numbers: range, page_folder: Path) -> str:
    """A page of the clouds `numbers` of one attack's result."""
    listing = Listing(fates_in(result, numbers), numbers, attacks_of_result(result), _command(source, page_folder))
    title = f"Attack: {method_name(result.attack)}. Budget: {result.budget}."
    return rendered("base.html", listing, title=title, notes=result.notes, provenance={})


def write_report(results: Results, folder: Path) -> None:
    """Write `report.html`, each figure as a PDF, and for an audit `summary.md`."""
    if results.audit is None:
        charts = _planned_charts(results)
    else:
        charts = [_chart("", audit_figure(results.audit))] if results.audit["threats"] else []
        write_output(folder, "summary.md", summary(results.title, results.audit))
    for number, chart in enumerate(charts, 1):
        write_output(folder, f"figure-{number}.pdf", drawing.as_pdf(chart.figure))
    run = SavedRun(results, folder)
    write_output(folder, "report.html", run_page(run, range(len(run)), folder, charts))
