"""Charts of campaigns: what they earned, and what the next one should be."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from uplift import canvas
from uplift.canvas import BLUE, GREEN, GREY, ORANGE, RED, chart
from uplift.decide.economics import SEGMENTS
from uplift.decide.preview import Preview
from uplift.review.result import Group

_PREDICTED: dict[str, Any] = {"color": ORANGE, "marker": "D", "markersize": 5, "label": "Predicted"}
_REALIZED = "Realized, with 95% interval"


@chart
def lift_by_decile(groups: list[Group], binary: bool) -> Axes:
    axes = canvas.new_axes("Decile of predicted uplift (1 is highest)", "Lift per customer")
    places = [int(group.value) for group in groups]
    axes.plot(places, [group.predicted for group in groups], **_PREDICTED)
    canvas.intervals(axes, places, [group.realized for group in groups], label=_REALIZED)
    canvas.zero_line(axes)
    axes.set_xticks(range(1, 11))
    axes.yaxis.set_major_formatter(canvas.lift_ticks(binary))
    return axes


@chart
def lift_by_group(groups: list[Group], binary: bool) -> Axes:
    names = [g.value.replace("_", " ") if g.dimension == "segment" else g.value for g in groups]
    labels = [
        f"{canvas.shorten(name, 40)} ({g.n:,}{'' if g.realized.estimable else ', not estimable'})"
        for name, g in zip(names, groups, strict=True)
    ]
    axes, rows = canvas.rows_axes(labels, "Lift per customer"), range(len(groups))
    if any(group.predicted == group.predicted for group in groups):
        axes.plot([group.predicted for group in groups], rows, linestyle="", **_PREDICTED)
    canvas.intervals(axes, rows, [group.realized for group in groups], across=True, label=_REALIZED)
    canvas.zero_line(axes, across=True)
    axes.xaxis.set_major_formatter(canvas.lift_ticks(binary))
    return axes


@chart
def cumulative_impact(running: list[dict[str, Any]]) -> Axes:
    axes = canvas.new_axes("Campaigns reviewed", "Extra profit so far")
    places = range(len(running) + 1)
    profit, low, high = (
        [0, *(row[name] for row in running)]
        for name in ("incremental_profit", "profit_low", "profit_high")
    )
    axes.plot(places, profit, color=BLUE, marker="o", markersize=4, label="Realized")
    axes.fill_between(places, low, high, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
    canvas.zero_line(axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(canvas.compact())
    return axes


@chart
def course(days: pd.DataFrame, window_days: int, binary: bool) -> Axes:
    axes = canvas.new_axes("Days from the start", "Lift so far, per customer")
    day, lift, low, high = ([0, *days[name]] for name in ("day", "lift", "low", "high"))
    axes.plot(day, lift, color=BLUE, label="Realized")
    axes.fill_between(day, low, high, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
    if day[-1] > window_days:
        axes.axvline(window_days, color=GREY, linestyle="--", linewidth=1, label="Window ends")
    canvas.zero_line(axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(canvas.lift_ticks(binary))
    return axes


@chart
def budget_curve(preview: Preview) -> Axes:
    axes = canvas.new_axes("Budget", "Expected extra profit")
    axes.plot(preview.curve["budget"], preview.curve["profit"], color=BLUE, label="Best targeting")
    points = {
        "Best budget": (preview.best_budget, preview.best_profit, "^", GREEN, 10),
        "Chosen": (preview.expected_cost, preview.predicted_profit, "o", ORANGE, 7),
    }
    for label, (cost, profit, marker, color, size) in points.items():
        axes.plot(cost, profit, marker, color=color, markersize=size, label=label)
    canvas.zero_line(axes)
    axes.xaxis.set_major_formatter(canvas.compact())
    axes.yaxis.set_major_formatter(canvas.compact())
    return axes


@chart
def segment_map(customers: pd.DataFrame, shares: list[float], binary: bool) -> Axes:
    axes = canvas.new_axes("Expected outcome without contact", "With contact", 3.6)
    looks = zip(SEGMENTS, shares, (BLUE, GREEN, GREY, RED), "osxv", strict=True)
    for index, (name, share, color, marker) in enumerate(looks):
        rows = customers[customers["segment"] == index]
        axes.plot(
            rows["baseline"],
            rows["baseline"] + rows["uplift"],
            marker,
            color=color,
            markersize=3,
            alpha=0.65,
            label=f"{name.replace('_', ' ').capitalize()}s, {share:.0%}",
        )
    middle = float(customers["baseline"].mean())
    axes.axline((middle, middle), slope=1, color="#999999", linewidth=0.8, linestyle="--")
    axes.xaxis.set_major_formatter(canvas.outcome_ticks(binary))
    axes.yaxis.set_major_formatter(canvas.outcome_ticks(binary))
    return axes


@chart
def bars(values: dict[str, float], x: str, limit: float | None = None) -> Axes:
    """A bar per label; `limit` draws a threshold."""
    axes = canvas.rows_axes(list(values), x)
    drawn = axes.barh(range(len(values)), list(values.values()), height=0.32, color=BLUE)
    axes.bar_label(
        drawn,
        fmt=lambda value: f"{value:,.{0 if value >= 100 else 2}f}".removesuffix(".00"),
        padding=3,
    )
    axes.set_xlim(0, 1.15 * max(*values.values(), limit or 1e-9))
    if limit is not None:
        axes.axvline(limit, color=RED, linestyle="--", linewidth=1, label="Threshold")
    axes.xaxis.set_major_formatter(canvas.compact())
    return axes
