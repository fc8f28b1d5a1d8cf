"""The offline HTML page."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from plotly.offline import get_plotlyjs

from pointnudge.evaluation.examples import example
from pointnudge.evaluation.results import Results
from pointnudge.files import replacing, write_text
from pointnudge.report import audit, figures, tables
from pointnudge.result import Result

_MOST_EXAMPLES = 60


def _rendered(**context: Any) -> str:
    environment = Environment(loader=PackageLoader("pointnudge.report"), autoescape=True, trim_blocks=True)
    return environment.get_template("page.html").render(plotly=get_plotlyjs(), **context)


def _published(figure: Figure, path: Path) -> str:
    """Save `figure` as a PDF, and return it as an image address for the page."""
    picture = io.BytesIO()
    with matplotlib.rc_context(figures.STYLE):
        with replacing(path) as partial:
            figure.savefig(partial, metadata={"CreationDate": None})
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def write_report(results: Results, folder: Path) -> None:
    """Write `report.html`, and each of its figures as a PDF."""
    drawn = [
        (spec["caption"], figures.planned_figure(results, spec)) for spec in results.presentation.get("charts", [])
    ]
    context: dict[str, Any] = {"tables": tables.planned_tables(results)}
    if results.audit is not None:
        drawn = [("Accuracy against budget. Bands are 95% intervals.", figures.audit_figure(results))]
        context = {
            "headline": audit.headline(results),
            "advice": audit.advice(results),
            "tables": [audit.accuracy_table(results)],
            "later_tables": [audit.class_table(results, 12)],
        }
    names = ["threat", "budget"] if results.audit else tables.describing(results)
    examples = [
        each | {"title": " · ".join([*(tables.label(results, row.get(name)) for name in names), each["name"]])}
        for row in results.rows
        for each in row["examples"]
    ]
    page = _rendered(
        title=results.title,
        figures=[
            (caption, _published(figure, folder / f"figure-{number}.pdf"))
            for number, (caption, figure) in enumerate(drawn, 1)
        ],
        examples=examples[:_MOST_EXAMPLES],
        every_row=tables.every_row(results),
        notes=results.notes,
        claims=results.presentation.get("claims"),
        differences=results.presentation.get("differences"),
        provenance=results.provenance,
        **context,
    )
    write_text(folder / "report.html", page)


def write_viewer(result: Result, rows: list[int], path: Path) -> None:
    """Write a page that shows the clouds at `rows` of `result`, before and after."""
    examples = [example(result, row, result.labels[row], result.predictions[row]) for row in rows]
    for row, each in zip(rows, examples, strict=True):
        if result.labels.ndim == 2:  # a result holds no predictions for the clean cloud
            each["before"]["caption"] = "the labels"
        each["title"] = f"{row} · {each['name']} · {each['before']['caption']} → {each['after']['caption']}"
    write_text(path, _rendered(title=f"{result.attack} ({result.budget})", examples=examples, notes=result.notes))
