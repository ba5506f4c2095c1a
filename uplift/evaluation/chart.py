"""The lift curve, which an `Evaluation` draws of itself."""

import pandas as pd
from matplotlib.axes import Axes

from uplift import canvas
from uplift.arrays import evenly_spaced
from uplift.canvas import BLUE, GREY, ORANGE, chart


@chart
def lift_curve(points: pd.DataFrame, auuc: float, peak_share: float, peak_lift: float) -> Axes:
    axes = canvas.new_axes("Share of customers contacted, best first", "Extra outcomes")
    last = len(points) - 1
    curve = points.iloc[[*range(last)[evenly_spaced(last, 400)], last]]
    share = curve["share"]
    axes.plot(share, curve["lift"], color=BLUE, label=f"Model, AUUC {auuc:,.1f}")
    axes.fill_between(share, curve["lift_low"], curve["lift_high"], color=BLUE, alpha=0.15, lw=0)
    axes.plot([0, 1], [0, curve["lift"].iloc[-1]], "--", color=GREY, label="Random")
    axes.plot(peak_share, peak_lift, "o", color=ORANGE, label=f"Peak at {peak_share:.0%}")
    axes.xaxis.set_major_formatter(canvas.percent())
    axes.yaxis.set_major_formatter(canvas.compact())
    return axes
