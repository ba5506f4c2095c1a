"""Charts of a model: who responds, and whether to trust it."""

from datetime import UTC, datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from uplift import canvas
from uplift.canvas import BLUE, ORANGE, RED, chart
from uplift.evaluation.curves import Evaluation
from uplift.learn.evidence.diagnostics import ArmDiagnostics
from uplift.learn.evidence.explain import Driver


@chart
def rates_by_decile(evaluation: Evaluation, binary: bool) -> Axes:
    axes = canvas.new_axes("Decile of predicted uplift (1 is highest)", "Outcome per customer")
    table = evaluation.deciles
    axes.bar(table["decile"] - 0.2, table["treated_rate"], 0.4, color=BLUE, label="On the best arm")
    axes.bar(table["decile"] + 0.2, table["control_rate"], 0.4, color=ORANGE, label="On control")
    axes.set_xticks(range(1, 11))
    axes.yaxis.set_major_formatter(canvas.outcome_ticks(binary))
    return axes


@chart
def shape(driver: Driver, binary: bool, is_date: bool) -> Axes:
    points = list(zip(driver.values, driver.shape, strict=True))
    if any(isinstance(value, str) for value in driver.values):
        labels = ["(empty)" if value is None else str(value) for value in driver.values]
        axes = canvas.rows_axes(labels, "Expected uplift")
        axes.plot(driver.shape, range(len(points)), "o", color=BLUE)
        canvas.zero_line(axes, across=True)
        axes.xaxis.set_major_formatter(canvas.lift_ticks(binary))
        return axes
    axes = canvas.new_axes(canvas.shorten(driver.feature, 50), "Expected uplift", 2.4)
    filled = np.array([point for point in points if point[0] is not None]).reshape(-1, 2)
    axes.plot(*filled.T, color=BLUE, marker="o", markersize=3)
    if points[0][0] is None:
        axes.axhline(points[0][1], color=ORANGE, linestyle="--", label="When empty")
    canvas.zero_line(axes)
    axes.xaxis.set_major_formatter(canvas.compact())
    if len(filled) <= 2:
        ticks = filled[:, 0].round(2).tolist()
        axes.set_xticks(ticks, ["no", "yes"] if ticks == [0, 1] else None)
    if is_date:
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(
            FuncFormatter(lambda days, _: f"{datetime.fromtimestamp(days * 86400, UTC):%Y-%m-%d}")
        )
    axes.yaxis.set_major_formatter(canvas.lift_ticks(binary))
    return axes


@chart
def overlap(arm: ArmDiagnostics) -> Axes:
    axes = canvas.new_axes("Chance of this arm rather than control", "Share of customers", 2.6)
    edges = np.linspace(0, 1, len(arm.treated_histogram) + 1)
    treated, control = (
        np.divide(h, sum(h)) for h in (arm.treated_histogram, arm.control_histogram)
    )
    axes.stairs(treated, edges, fill=True, color=BLUE, alpha=0.6, label="Got the arm")
    axes.stairs(control, edges, color=ORANGE, linewidth=2, label="Got control")
    axes.xaxis.set_major_formatter(canvas.percent())
    axes.yaxis.set_major_formatter(canvas.percent())
    return axes


@chart
def balance(arm: ArmDiagnostics) -> Axes:
    worst = sorted(arm.balance, key=lambda item: -max(item.before, item.after))[:6]
    axes = canvas.rows_axes(
        [item.feature for item in worst], "Standardized difference from control"
    )
    rows = range(len(worst))
    axes.plot([item.before for item in worst], rows, "D", color=ORANGE, label="Before IPW")
    axes.plot([item.after for item in worst], rows, "o", color=BLUE, label="After IPW")
    axes.axvline(0.1, color=RED, linestyle="--", linewidth=1, zorder=0, label="Threshold")
    axes.set_xlim(left=-0.005)
    return axes
