"""Figures are drawn without a display, and the same numbers always give the same bytes."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from logitlab.files import replacing

BLUE = "#1f5fa8"
ORANGE = "#c8571b"
GREY = "#8a929c"
COLOURS_IN_CYCLE = 10  # Matplotlib repeats its colours after this many lines
# A logarithmic axis that spans less than this factor may hold no power of ten to label.
NARROW_LOG_RANGE = 8
PADDING = 0.4  # around a plot, as a share of the font's size

STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.format": "svg",  # a layout then measures text as the image will show it
    "svg.fonttype": "none",
    "svg.hashsalt": "logitlab",  # otherwise the ids in an SVG are random
    "text.parse_math": False,  # a label may hold dollar signs
    "axes.formatter.use_mathtext": False,
}
Drawing = Callable[[Axes], object]


@dataclass(frozen=True)
class Panel:
    """A picture for the page, as a data URI, with its title and what stands below it."""

    title: str
    uri: str
    note: str = ""


def as_uri(draw: Drawing, size: tuple[float, float] = (4.4, 3.3)) -> str:
    """Return an SVG image for an `img` tag, in which no label can act as markup."""
    buffer = io.BytesIO()
    with _in_our_style():
        figure = Figure(size)
        draw(figure.subplots())
        # A figure that keeps a layout engine is drawn twice, so the layout is done once, here.
        TightLayoutEngine(pad=PADDING).execute(figure)
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_png(draw: Drawing, path: Path, size: tuple[float, float] = (7.5, 4.5)) -> None:
    with replacing(path) as draft, _in_our_style():
        figure = Figure(size, layout="constrained")  # this makes room for a legend below the axes
        draw(figure.subplots())
        figure.savefig(draft, format="png", dpi=130)


@contextmanager
def _in_our_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        yield


def short(label: str, width: int = 28) -> str:
    """Shorten a user's text to one printable line that can label a plot."""
    printable = "".join(filter(str.isprintable, label))
    printable = printable.lstrip("_")  # a leading underscore would hide a line from the legend
    if len(printable) <= width:
        return printable
    # Names that begin alike often differ at their ends, so it is the middle that goes.
    ending = width // 2
    return f"{printable[: width - ending - 1]}…{printable[-ending:]}"


def log_axis(axis: Any) -> None:
    """Make an axis logarithmic, and label it with plain numbers instead of powers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    is_narrow = high < NARROW_LOG_RANGE * low
    axis.set_minor_formatter("{x:.3g}" if is_narrow else "")
