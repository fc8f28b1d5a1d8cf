"""Publication-quality figures, drawn without a display."""

from collections.abc import Callable
from functools import wraps
from math import ceil
from typing import Any, TypeVar, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from pointnudge.evaluation.results import Results
from pointnudge.evaluation.rows import Record, chosen, grouped
from pointnudge.report.audit import KINDS, threat_name
from pointnudge.report.tables import heading, label, separating, text

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933", "#882255")
_MARKERS = "osD^vP*Xh"
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "pointnudge",
}

Drawing = TypeVar("Drawing", bound=Callable[..., Figure])


def _styled(draw: Drawing) -> Drawing:
    @wraps(draw)
    def styled(*args: Any) -> Figure:
        with matplotlib.rc_context(STYLE):
            return draw(*args)

    return cast(Drawing, styled)


def _line(axes: Axes, x: list[Any], records: list[Record], measure: str, name: str, number: int | None) -> None:
    """A measure with its interval. Without a `number` it is a grey reference."""
    colour = "#777777" if number is None else _COLOURS[number % len(_COLOURS)]
    values, low, high = (
        np.array([record.get(measure + end) for record in records], dtype=float) for end in ("", "_low", "_high")
    )
    marker, dashes = (".", "--") if number is None else (_MARKERS[number % len(_MARKERS)], "-")
    axes.plot(x, values, color=colour, marker=marker, linestyle=dashes, markersize=4, linewidth=1.4, label=name)
    if f"{measure}_low" in records[0]:
        axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _log_x(axes: Axes, values: list[float]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(values, [text(value) for value in values], rotation=45 * (len(values) > 6))
    axes.xaxis.set_minor_formatter(NullFormatter())


@_styled
def audit_figure(results: Results) -> Figure:
    """Accuracy against budget, for each kind of budget."""
    assert results.audit is not None
    records = [record | {"name": threat_name(record)} for record in results.table() if record["kind"]]
    kinds = grouped(records, ["kind"])
    names = list(dict.fromkeys(record["name"] for record in records if record["threat"] != "noise"))
    figure = Figure(figsize=(4.8 * len(kinds), 4.0), layout="constrained")
    for axes, ((kind,), members) in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds.items(), strict=True):
        size = "points" if kind == "few" else "radius"
        axes.axhline(results.audit["clean_accuracy"]["value"], color="black", linestyle=":", linewidth=1, label="clean")
        for (name,), line in grouped(members, ["name"]).items():
            x: list[Any] = [record[size] for record in line]
            _line(axes, x, line, "accuracy", name, names.index(name) if name in names else None)
        if kind == "few" and results.audit["levels"][0]["certified"]:
            floor = [level["certified"]["value"] for level in results.audit["levels"]]
            axes.fill_between(x, 0, floor, facecolor="none", edgecolor="#009E73", hatch="///", label="certified floor")
        _log_x(axes, x)
        moved = f"Points moved, each by up to {members[0]['radius']:g}" if kind == "few" else "Largest shift of a point"
        axes.set(title=KINDS[kind], xlabel=moved, ylabel="Accuracy")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, fontsize=8)
    return figure


@_styled
def planned_figure(results: Results, spec: Record) -> Figure:
    """A chart that the experiment file asks for."""
    if spec["x"] is None:
        return _clouds(results, spec)
    records = chosen(results.table(), spec["where"])
    named = [spec["x"], *spec["series"], *spec["panels"]]
    spec = spec | {"series": spec["series"] + separating(results, records, named)}
    panels = [(key, part, name) for key, part in grouped(records, spec["panels"]).items() for name in spec["measures"]]
    across = len(spec["measures"]) if len(spec["measures"]) > 1 else min(len(panels), 3)
    down, series = ceil(len(panels) / across), list(grouped(records, spec["series"]))
    figure = Figure(figsize=(max(3.4 * across, 5.5), 2.9 * down + 0.5), layout="constrained")
    for number, (key, members, measure) in enumerate(panels):
        axes = figure.add_subplot(down, across, number + 1)
        for name, line in grouped(members, spec["series"]).items():
            x = [
                each if isinstance(each := record[spec["x"]], int | float) else label(results, each) for record in line
            ]
            _line(axes, x, line, measure, _named(results, spec["series"], name), series.index(name))
        if spec["log"]:
            _log_x(axes, sorted({record[spec["x"]] for record in members}))
        elif isinstance(x[0], str):
            axes.set_xticks(range(len(x)), list(map(str, x)), rotation=40, ha="right")
        across_name = results.presentation["labels"].get(spec["x"], heading(spec["x"]))
        axes.set(title=_named(results, spec["panels"], key), xlabel=across_name, ylabel=heading(measure))
    if spec["series"]:
        handles = {
            name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(len(handles), 2 * across))
    return figure


def _named(results: Results, names: list[str], values: tuple) -> str:
    return ", ".join(
        label(results, value) if isinstance(value, str) else f"{name} = {text(value)}"
        for name, value in zip(names, values, strict=True)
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
    for line, name in enumerate(names):
        first = next(each[name] for each in shown if name in each)
        sides = [
            first["before"] | {"changed": []},
            *(each[name]["after"] if name in each else None for each in shown),
        ]
        titles = [
            "clean",
            *(_named(results, spec["series"], tuple(row.get(n) for n in spec["series"])) for row in rows),
        ]
        views = [None if side is None else _from_above(np.array(side["xyz"]), first["up"]) for side in sides]
        extent = 1.05 * max(np.abs(view).max() for view in views if view is not None)
        for column, (side, view, title) in enumerate(zip(sides, views, titles, strict=True)):
            axes = figure.add_subplot(len(names), len(sides), line * len(sides) + column + 1)
            axes.set(
                xlim=(-extent, extent),
                ylim=(-extent, extent),
                aspect="equal",
                title=title if line == 0 else "",
            )
            axes.set_axis_off()
            axes.text(
                0.5,
                0,
                "not fooled" if side is None else side["caption"],
                ha="center",
                transform=axes.transAxes,
            )
            if side is not None and view is not None:
                axes.scatter(view[0], view[1], s=0.8, color="#0072B2", linewidths=0)
                if len(side["changed"]) < view.shape[1] / 2:
                    axes.scatter(view[0, side["changed"]], view[1, side["changed"]], s=9, color="#D55E00", linewidths=0)
    return figure


def _from_above(xyz: np.ndarray, up: str) -> np.ndarray:
    """An oblique view (2, N) of `xyz` (3, N)."""
    first, second, height = np.roll(xyz, 2 - "xyz".index(up), axis=0)
    return np.stack([0.8 * first - 0.6 * second, 0.9 * height + 0.44 * (0.6 * first + 0.8 * second)])
