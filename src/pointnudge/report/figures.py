"""The charts that an experiment file asks for."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Record, chosen, grouped
from pointnudge.printable import printable
from pointnudge.report.drawing import COLOURS, labelled_lines, line, log_x, styled
from pointnudge.report.layout import separating
from pointnudge.report.names import Names, heading

_MARGIN = 1.5  # a picture spans at most this many times its shape, however far an attack sends a point
_MOST_BANDS = 3  # more of them would blend into one


@styled()
def planned_figure(results: Results, spec: Record) -> Figure:
    """A chart of measures, or without an `x` the rows' example clouds."""
    if spec["x"] is None:
        return _clouds(results, spec)
    names, records = Names(results), chosen(results.table(), spec["where"])
    named = [spec["x"], *spec["series"], *spec["panels"]]
    spec = spec | {"series": spec["series"] + separating(results, records, named)}
    panels = [(key, part, name) for key, part in grouped(records, spec["panels"]).items() for name in spec["measures"]]
    across = len(spec["measures"]) if len(spec["measures"]) > 1 else 2 if len(panels) == 4 else min(len(panels), 3)
    down, series = ceil(len(panels) / across), list(grouped(records, spec["series"]))
    figure = Figure(figsize=(max(3.4 * across, 5.5), 2.9 * down + 0.5), layout="constrained")
    for number, (key, members, measure) in enumerate(panels):
        axes = figure.add_subplot(down, across, number + 1)
        for name, points in grouped(members, spec["series"]).items():
            x = [_position(names, spec["x"], record[spec["x"]]) for record in points]
            ends = {"value": measure, "low": f"{measure}_low", "high": f"{measure}_high"}
            scores = [{end: record.get(column) for end, column in ends.items()} for record in points]
            line(axes, x, scores, _named(names, spec["series"], name), series.index(name), len(series) <= _MOST_BANDS)
        if spec["log"]:
            log_x(axes, sorted({record[spec["x"]] for record in members}))
        elif isinstance(x[0], str):
            for tick in axes.get_xticklabels():
                tick.set(rotation=40, ha="right")
        axes.set(title=_named(names, spec["panels"], key), xlabel=names.heading(spec["x"]), ylabel=heading(measure))
    if spec["series"]:
        handles = labelled_lines(figure)
        figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 2 * across))
    return figure


def _position(names: Names, column: str, value: Any) -> Any:
    return value if isinstance(value, int | float) else printable(names(column, value))


def _named(names: Names, columns: list[str], values: tuple) -> str:
    return ", ".join(
        f"{column} = " * (not isinstance(value, str)) + names(column, value)
        for column, value in zip(columns, values, strict=True)
        if value is not None
    )


def _clouds(results: Results, spec: Record) -> Figure:
    """Clouds in rows, and the clean one and each attack in columns. Clouds that every column shows come first."""
    rows = chosen(results.rows, spec["where"])
    shown = [{example["name"]: example for example in row["examples"]} for row in rows]
    names = sorted(
        dict.fromkeys(name for each in shown for name in each),
        key=lambda n: -sum(n in each for each in shown),
    )[:4]
    figure = Figure(figsize=(2.0 * (len(rows) + 1), 2.1 * max(len(names), 1)), layout="constrained")
    if not names:
        figure.text(0.5, 0.5, "No attack fooled the model.", ha="center")
    for down, name in enumerate(names):
        first = next(each[name] for each in shown if name in each)
        sides = [
            first["before"] | {"changed": []},
            *(each[name]["after"] if name in each else None for each in shown),
        ]
        titles = [
            "clean",
            *(_named(Names(results), spec["series"], tuple(row.get(n) for n in spec["series"])) for row in rows),
        ]
        views = [None if side is None else _split_view(side, first["up"]) for side in sides]
        body, whole = (max(np.abs(view[part]).max(initial=0) for view in views if view) for part in (0, 1))
        extent = max(body, min(whole, _MARGIN * body))
        for column, (side, view, title) in enumerate(zip(sides, views, titles, strict=True)):
            axes = figure.add_subplot(len(names), len(sides), down * len(sides) + column + 1)
            limits = (-1.05 * extent, 1.05 * extent)
            axes.set(xlim=limits, ylim=limits, aspect="equal", title=title if down == 0 else "")
            axes.set_axis_off()
            caption = "not fooled" if side is None or view is None else side["caption"] + _draw(axes, *view, extent)
            axes.text(0.5, 0, caption, ha="center", va="top", transform=axes.transAxes)
    return figure


def _split_view(side: Record, up: str) -> tuple[np.ndarray, np.ndarray]:
    """A cloud's plain points and its marked ones, each (2, N). Changed points are marked unless they are most."""
    view = _from_above(np.array(side["xyz"]), up)
    marked = side["changed"] if len(side["changed"]) < view.shape[1] / 2 else []
    return np.delete(view, marked, 1), view[:, marked]


def _draw(axes: Axes, plain: np.ndarray, marked: np.ndarray, extent: float) -> str:
    """Marked points beyond `extent` become rings on the edge. Returns the line that says so, if there are any."""
    reach = np.abs(marked).max(0)
    far = reach > extent
    axes.scatter(plain[0], plain[1], s=0.8, color=COLOURS[1], linewidths=0)
    axes.scatter(marked[0, ~far], marked[1, ~far], s=9, color=COLOURS[0], linewidths=0)
    rings = marked[:, far] * extent / reach[far]
    axes.scatter(rings[0], rings[1], s=12, facecolors="none", edgecolors=COLOURS[0], linewidths=0.7)
    return f"\n({far.sum()} beyond the edge)" if far.any() else ""


def _from_above(xyz: np.ndarray, up: str) -> np.ndarray:
    """An oblique view (2, N) of `xyz` (3, N)."""
    first, second, height = np.roll(xyz, 2 - "xyz".index(up), axis=0)
    return np.stack([0.8 * first - 0.6 * second, 0.9 * height + 0.44 * (0.6 * first + 0.8 * second)])
