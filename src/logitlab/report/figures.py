"""Matplotlib without a display, drawing the same picture from the same numbers every time."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.files import replacing

BLUE, ORANGE, GREY = "#1f5fa8", "#c8571b", "#8a929c"
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "logitlab",
    "text.parse_math": False,  # a label may hold dollar signs
    "axes.formatter.use_mathtext": False,
}
Drawing = Callable[[Axes], object]


def as_uri(draw: Drawing, size: tuple[float, float] = (4.4, 3.3)) -> str:
    """An SVG image for an `img` tag, in which no label can act as markup."""
    buffer = io.BytesIO()
    _save(draw, size, buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_png(draw: Drawing, path: Path, size: tuple[float, float] = (7.5, 4.5)) -> None:
    with replacing(path) as draft:
        _save(draw, size, draft, format="png", dpi=130)


def _save(draw: Drawing, size: tuple[float, float], target: Any, **options: Any) -> None:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(target, **options)


def short(label: str, width: int = 28) -> str:
    """A leading underscore would hide a line from the legend."""
    printable = "".join(filter(str.isprintable, label)).lstrip("_")
    return (textwrap.wrap(printable, width, max_lines=1, placeholder="…") or [""])[0][:width]


def log_axis(axis: Any) -> None:
    """Plain numbers on a logarithmic axis."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(lambda x, _: f"{x:.3g}" if high < 8 * low else "")
