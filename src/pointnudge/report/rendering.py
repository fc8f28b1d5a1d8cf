"""Filling the templates of the offline page."""

import json
from functools import cache, partial
from math import ceil
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from pointnudge.evaluation.failures import FOOLING_LOSS
from pointnudge.report.cells import Table, score_cell
from pointnudge.report.drawing import as_image
from pointnudge.report.export import WRITERS
from pointnudge.report.gallery import Listing
from pointnudge.report.packing import deflated

PAGE_BYTES = 15_000_000
_MARKUP_BYTES = 100_000  # set aside for the list's controls and names
_COLUMNS = 10  # the most that fit across a screen or a sheet of paper
_CLOUDS = "<!-- clouds -->"


def _narrow(table: Table) -> list[Table]:
    return table.parts(max(ceil((len(table.headings) - table.keys) / max(_COLUMNS - table.keys, 3)), 1))


def _copies(table: Table) -> dict[str, list[str]]:
    """What the page's buttons copy: for each format, the table without and with its intervals."""
    return {suffix: [write(table.without_intervals()), write(table)] for suffix, write in WRITERS.items()}


def _source(name: str) -> Markup:
    """A script or style sheet as it is written, where including it would read its braces as a template's."""
    return Markup((Path(__file__).with_name("templates") / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pointnudge.report"), autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_function"] = partial(json.dumps, separators=(",", ":"))
    environment.filters.update(narrow=_narrow, copies=_copies, image=as_image, score=score_cell)
    environment.globals.update(plotly=deflated(get_plotlyjs().encode()), fooling_loss=FOOLING_LOSS, source=_source)
    return environment


def rendered(template: str, listing: Listing, **context: Any) -> str:
    """A whole page. The clouds of `listing` get the room that the rest of it leaves."""
    page = _environment().get_template(template).render(has_clouds=bool(listing.numbers), **context)
    if not listing.numbers:
        return page
    gallery = listing.fitted(PAGE_BYTES - _MARKUP_BYTES - len(page.encode(errors="backslashreplace")))
    section = _environment().get_template("clouds.html").render(gallery=gallery, megabytes=PAGE_BYTES // 10**6)
    return page.replace(_CLOUDS, section, 1)
