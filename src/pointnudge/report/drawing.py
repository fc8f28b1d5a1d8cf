"""What all figures share: their style, fonts for any script, and saving."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.ticker import NullLocator, PercentFormatter

from pointnudge.printable import printable
from pointnudge.report.cells import text

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933", "#882255")
_MARKERS = "osD^vP*Xh"
_FONT = "DejaVu Sans"  # comes with matplotlib
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "font.family": [_FONT, "sans-serif"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e0e0e0",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # the browser sets the text, with whatever fonts its reader has
    "svg.hashsalt": "pointnudge",
}


@contextmanager
def styled() -> Iterator[None]:
    """The context, or decorator, in which figures are drawn and saved."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # see `with_fonts`
        yield


def line(
    axes: Axes, x: Sequence[Any], scores: Sequence[Mapping[str, Any]], name: str, number: int | None, band: bool = True
) -> None:
    """A measure with its interval, if it is a rate: a `band` or bars. Without a `number` it is a grey reference."""
    colour = "#777777" if number is None else COLOURS[number % len(COLOURS)]
    values, low, high = (np.array([each[end] for each in scores], dtype=float) for end in ("value", "low", "high"))
    marker, dashes = (".", "--") if number is None else (_MARKERS[number % len(_MARKERS)], "-")
    axes.plot(x, values, color=colour, marker=marker, linestyle=dashes, markersize=4, linewidth=1.4, label=name)
    if np.isfinite(low).any():
        if band and len(x) > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        else:
            axes.vlines(x, low, high, color=colour, alpha=0.25, linewidth=6 if band else 1.5)
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def labelled_lines(figure: Figure) -> list[Artist]:
    """One line for each label in any of the figure's panels, for a legend that they share."""
    found = [handle for axes in figure.axes for handle in axes.get_legend_handles_labels()[0]]
    return list({handle.get_label(): handle for handle in found}.values())


def log_x(axes: Axes, values: Sequence[float]) -> None:
    if min(values) > 0:
        axes.set_xscale("log")
    axes.set_xticks(values, [text(value) for value in values], rotation=45 * (len(values) > 6))
    axes.xaxis.set_minor_locator(NullLocator())


@cache
def _letters(path: str) -> frozenset[str]:
    with suppress(RuntimeError, OSError):  # not every installed font can be drawn from
        if (font := FT2Font(path)).scalable:
            return frozenset(map(chr, font.get_charmap()))
    return frozenset()


def with_fonts(figure: Figure) -> set[str]:
    """Give the figure's text whichever installed fonts its letters need. Returns the letters that no font has."""
    texts = figure.findobj(Text)
    for each in texts:
        each.set_text(printable(each.get_text()))
    missing = {letter for each in texts for letter in each.get_text()} - {"\n", "\t"}
    missing -= _letters(font_manager.findfont(_FONT))
    families = []
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("Regular" not in path, path)):
        if missing and missing & _letters(path):
            missing -= _letters(path)
            font_manager.fontManager.addfont(path)  # its cached list misses fonts that were installed since
            families.append(FT2Font(path).family_name)
    for each in texts if families else ():
        each.set_fontfamily([_FONT, *families, "sans-serif"])
    return missing


@styled()
def as_pdf(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="pdf", metadata={"CreationDate": None})
    return content.getvalue()


@styled()
def as_image(figure: Figure) -> str:
    """The figure as the address of an image that is held in the page."""
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None}, transparent=True)
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
