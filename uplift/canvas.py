"""The look that all charts share, and their export."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter
from rich.cells import cell_len, set_cell_size

from uplift.estimate import Estimate

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#666666"
_JAPANESE = ("Hiragino Sans", "Yu Gothic", "Noto Sans CJK JP", "Noto Sans JP", "IPAGothic")


@cache
def _style() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *(name for name in _JAPANESE if name in installed)],
        "font.size": 9.5,
        "text.parse_math": False,
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#999999",
        "legend.frameon": False,
        "legend.fontsize": 9,
        "legend.columnspacing": 1.0,
        "legend.handletextpad": 0.4,
    }


def chart[**P](draw: Callable[P, Axes]) -> Callable[P, Figure]:
    """Draw in the shared style, with a legend above, and return the figure."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(_style()):
            axes = draw(*args, **kwargs)
            figure = axes.get_figure(root=True)
            assert figure is not None
            if labels := axes.get_legend_handles_labels()[1]:
                figure.legend(loc="outside upper left", ncols=2 if len(labels) > 3 else 3)
            return figure

    return styled


def new_axes(x: str, y: str = "", height: float = 3.1) -> Axes:
    axes = Figure(figsize=(4.7, height), layout="constrained").add_subplot()
    axes.set(xlabel=x, ylabel=y)
    return axes


def rows_axes(labels: Sequence[str], x: str) -> Axes:
    """A row per label at y = 0, 1, ... Labels sit above their rows, where long ones fit."""
    axes = new_axes(x, height=1.0 + 0.42 * len(labels))
    axes.set(ylim=(len(labels) - 0.6, -0.8), yticks=[])
    axes.spines["left"].set_visible(False)
    for row, label in enumerate(labels):
        text = axes.text(0, row - 0.24, shorten(label, 58), transform=axes.get_yaxis_transform())
        text.set_in_layout(False)
    return axes


def intervals(
    axes: Axes,
    places: Sequence[float],
    values: Sequence[Estimate],
    across: bool = False,
    **style: Any,
) -> None:
    """Points with their intervals; `across` lays them along the x axis."""
    centre = [value.estimate for value in values]
    reach = [
        [max(value.estimate - value.low, 0) for value in values],
        [max(value.high - value.estimate, 0) for value in values],
    ]
    style |= {"fmt": "o", "color": BLUE, "markersize": 5}
    if across:
        axes.errorbar(centre, places, xerr=reach, **style)
    else:
        axes.errorbar(places, centre, yerr=reach, **style)


def zero_line(axes: Axes, across: bool = False) -> None:
    (axes.axvline if across else axes.axhline)(0, color="#cccccc", linewidth=0.8, zorder=0)


def percent() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{100 * value:.4g}%")


def compact() -> FuncFormatter:
    return FuncFormatter(lambda v, _: EngFormatter(sep="")(v) if abs(v) >= 1000 else f"{v:.4g}")


def outcome_ticks(binary: bool) -> FuncFormatter:
    return percent() if binary else compact()


def lift_ticks(binary: bool) -> FuncFormatter:
    """A change in a rate is in points; "%" would read as a relative change."""
    return FuncFormatter(lambda value, _: f"{100 * value:.4g} pt") if binary else compact()


def shorten(text: str, width: int) -> str:
    """Cut out the middle, since labels that start alike tend to end differently."""
    text = " ".join(text.split())
    if cell_len(text) <= width:
        return text
    head, tail = (set_cell_size(part, width // 2).rstrip() for part in (text, text[::-1]))
    return f"{head}…{tail[::-1]}"


def as_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with matplotlib.rc_context(_style()), warnings.catch_warnings():
        # The text stays text, so the browser supplies any glyph that is not installed here.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_style()):
        figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()
