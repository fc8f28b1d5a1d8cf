"""An audit's charts: accuracy against budget, for each threat."""

import textwrap
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pointnudge.evaluation.audit_schema import Findings, ThreatFindings
from pointnudge.report.drawing import COLOURS, labelled_lines, line, log_x, styled
from pointnudge.report.verdict import threat_title, words_for

_ACROSS = 4


def _draw(axes: Axes, audit: Findings, threat: ThreatFindings) -> None:
    levels = threat["levels"]
    sizes = [level["size"] for level in levels]
    axes.axhline(audit["clean_accuracy"]["value"] or 0, color="black", linestyle=":", linewidth=1, label="no attack")
    line(axes, sizes, [level["noise"] for level in levels], "random noise", None)
    line(axes, sizes, [level["accuracy"] for level in levels], "attack", 0)
    if proven := [(level["size"], floor["value"]) for level in levels if (floor := level["certified"])]:
        axes.plot(*zip(*proven, strict=True), color=COLOURS[2], marker="^", markersize=4, label="certified floor")
    log_x(axes, sizes)
    axes.set_yticks([0, 0.5, 1])
    axes.set_xlabel(threat["axis"])


@styled()
def threat_figure(audit: Findings, threat: ThreatFindings) -> Figure:
    """One threat alone, for a page that gives it a title and a legend."""
    figure = Figure(figsize=(2.5, 1.75))
    _draw(figure.add_axes((0.19, 0.25, 0.76, 0.72)), audit, threat)
    return figure


@styled()
def audit_figure(audit: Findings) -> Figure:
    """All threats side by side, for a paper."""
    threats = audit["threats"]
    down = ceil(len(threats) / _ACROSS)
    across = ceil(len(threats) / down)
    width, height = max(2.3 * across + 0.7, 4.8), 2.3 * down + 0.4
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(0.75 / width, 0.85 / height, 1 - 0.2 / width, 1 - 0.45 / height, wspace=0.35, hspace=0.7)
    for number, threat in enumerate(threats):
        axes = figure.add_subplot(down, across, number + 1)
        _draw(axes, audit, threat)
        axes.set_title(textwrap.fill(threat_title(threat), 30), fontsize=9)
        axes.set_ylabel(words_for(audit).measure.capitalize() * (number % across == 0))
    figure.legend(handles=labelled_lines(figure), loc="lower center", ncols=4, fontsize=8)
    return figure
