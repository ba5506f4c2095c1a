"""Lift curves, areas and deciles of one score."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.estimate import Estimate, Z, total_se
from uplift.evaluation.ranking import Comparison, Ranking, Side
lazy from uplift.canvas import as_svg
lazy from uplift.evaluation.chart import lift_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Peak:
    """The cut-off with the most extra outcomes. Being a maximum, `lift` flatters a little."""

    rank: int
    share: float
    threshold: float
    lift: Estimate


@dataclass(frozen=True)
class Evaluation:
    """How well a score ranks and sizes the effect, in units of the outcome.

    With TOC(q) the mean effect in the top share q less the overall mean, `autoc` is the integral
    of TOC(q) and `qini` that of q TOC(q). `auuc` is the area between `curve.lift` and its chord.
    """

    n: int
    n_without_overlap: int
    average: Estimate
    qini: Estimate
    autoc: Estimate
    auuc: Estimate
    slope: Estimate
    best: Peak
    curve: pd.DataFrame
    deciles: pd.DataFrame

    @property
    def proven(self) -> bool:
        """Whether the score ranks customers better than chance."""
        return self.qini.low > 0

    def _repr_html_(self) -> str:
        names = ("average", "qini", "autoc", "auuc", "slope")
        return as_html({name: getattr(self, name) for name in names}) + as_svg(self.plot())

    def plot(self) -> Figure:
        """The lift curve against its random baseline."""
        return lift_curve(self.curve, self.auuc.estimate, self.best.share, self.best.lift.estimate)


def as_html(estimates: dict[str, Estimate]) -> str:
    """As HTML, for a notebook."""
    rows = {name: asdict(estimate) for name, estimate in estimates.items()}
    return pd.DataFrame(rows).T.to_html(float_format="{:,.4g}".format)


def judge(score: Array, comparison: Comparison, n_without_overlap: int = 0) -> Evaluation:
    ranking = Ranking(score)
    curve = _curve(ranking, comparison)
    qini = comparison.area(ranking.qini_weights())
    lift, share = curve["lift"].to_numpy(), curve["share"].to_numpy()
    n_treated = np.count_nonzero(comparison.treated.weight)
    auuc = np.trapezoid(lift - share * lift[-1], share)
    top = curve.iloc[int(lift.argmax())]
    return Evaluation(
        n=len(score),
        n_without_overlap=n_without_overlap,
        average=Estimate.mean(comparison.effects, comparison.groups),
        qini=qini,
        autoc=comparison.area(ranking.autoc_weights()),
        auuc=Estimate.normal(auuc, qini.se * n_treated),
        slope=comparison.slope(score),
        best=Peak(
            int(top["rank"]),
            float(top["share"]),
            float(top["threshold"]),
            Estimate(float(top["lift"]), float(top["lift_low"]), float(top["lift_high"])),
        ),
        curve=curve,
        deciles=_deciles(score, ranking.deciles(), comparison),
    )


def _curve(ranking: Ranking, comparison: Comparison) -> pd.DataFrame:
    """A row for the origin and one per distinct score."""
    n, rank, y = ranking.n, ranking.ends, comparison.y
    share = rank / n
    treated, control = comparison.treated, comparison.control

    def rate(side: Side) -> tuple[Array, Array]:
        size = ranking.running(side.weight)
        residual = ranking.running(side.weight * (y - side.fitted)) / np.where(size, size, np.nan)
        return ranking.running(side.fitted) / rank + residual, size

    (rate1, size1), (rate0, _) = rate(treated), rate(control)
    n_treated = size1 / n * np.count_nonzero(treated.weight)
    lift = np.nan_to_num((rate1 - rate0) * n_treated)

    centred = comparison.effects - comparison.effects.mean()
    total, square = ranking.running(centred), ranking.running(centred**2)
    clustering = total_se(centred, comparison.groups) / (total_se(centred) or 1)
    reach = Z * clustering * np.sqrt(np.maximum(square - total**2 / rank, 0)) / rank * n_treated
    qini = total / n
    qini[-1] = 0
    band = np.sqrt(np.maximum((1 - share) ** 2 * square + share**2 * (square[-1] - square), 0))
    band *= Z * clustering / n
    columns = {
        "rank": (0, rank),
        "share": (0, share),
        "threshold": (np.inf, ranking.sorted[rank - 1]),
        "treated_rate": (np.nan, rate1),
        "control_rate": (np.nan, rate0),
        "lift": (0, lift),
        "lift_low": (0, lift - reach),
        "lift_high": (0, lift + reach),
        "toc": (np.nan, qini / share),
        "qini": (0, qini),
        "qini_low": (0, qini - band),
        "qini_high": (0, qini + band),
    }
    return pd.DataFrame({name: np.append(*pair) for name, pair in columns.items()}, copy=False)


def _deciles(score: Array, decile: Array, comparison: Comparison) -> pd.DataFrame:
    y, size = comparison.y, np.bincount(decile, minlength=10)

    def total(values: Array) -> Array:
        return np.bincount(decile, values, minlength=10)

    def mean(values: Array, count: Array) -> Array:
        return total(values) / np.where(count, count, np.nan)

    rates, counts, influence = [], [], np.zeros(len(y))
    for sign, side in ((1, comparison.treated), (-1, comparison.control)):
        weight, residual = total(side.weight), y - side.fitted
        offset = mean(side.weight * residual, weight)
        rates.append(mean(side.fitted, size) + offset)
        counts.append(total(side.weight > 0).astype(int))
        influence += sign * side.weight * (residual - offset[decile]) / weight.clip(1e-300)[decile]
    if comparison.groups is None:
        variance = total(influence**2)
    else:
        cells = np.bincount(comparison.groups * 10 + decile, influence)
        variance = np.bincount(np.arange(len(cells)) % 10, cells**2, minlength=10)
    lift, reach = rates[0] - rates[1], Z * np.sqrt(variance)
    table = pd.DataFrame(
        {
            "decile": np.arange(1, 11),
            "n": size,
            "n_treated": counts[0],
            "n_control": counts[1],
            "score": mean(score, size),
            "treated_rate": rates[0],
            "control_rate": rates[1],
            "lift": lift,
            "lift_low": lift - reach,
            "lift_high": lift + reach,
            "estimable": np.isfinite(lift),
        }
    )
    return table[size > 0].reset_index(drop=True)
