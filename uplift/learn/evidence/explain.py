"""Which features drive the predicted uplift, overall and for one customer."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array, evenly_spaced
from uplift.learn.effects.fitted import Fitted
from uplift.learn.features import CELLS, Feature, Number
from uplift.learn.regression.crossfit import Rows

_ROWS = 1000
_SHAPES = 6
_MOST_FEATURES = 30


@dataclass(frozen=True)
class Driver:
    """A feature's pull on the uplift of each customer's best arm."""

    feature: str
    importance: float
    """How far predictions move, as a root mean square, when the feature is shuffled."""
    typical: list[int]
    """Codes that stand for the feature's spread in training."""
    values: list[str | float | None]
    shape: list[float]
    """Mean uplift with the feature set to each of `values`; for the main drivers only."""


def drivers(fitted: Fitted, rows: Rows) -> list[Driver]:
    """Strongest first."""
    codes = rows.codes[:, evenly_spaced(len(rows), _ROWS)]
    base = _best(fitted, [codes])[0]
    # Wide data is screened on fewer rows.
    few = codes[:, : max(100, _ROWS * _MOST_FEATURES // len(codes))]
    shuffled = _best(fitted, [_with(few, j, np.roll(few[j], 1)) for j in range(len(few))])
    importance = np.sqrt(np.mean((shuffled - base[: few.shape[1]]) ** 2, axis=1) / 2)
    found = []
    for place, j in enumerate(np.argsort(-importance, kind="stable")[:_MOST_FEATURES]):
        if importance[j] <= 1e-3 * importance.max():
            break
        feature, column = fitted.features[j], np.sort(rows.codes[j])
        grid = _grid(feature, column) if place < _SHAPES else []
        shape = _best(fitted, [_with(codes, j, code) for code in grid]).mean(axis=1) if grid else []
        found.append(
            Driver(
                feature.name,
                float(importance[j]),
                column[(np.arange(5) * 2 + 1) * len(column) // 10].tolist(),
                [_value(feature, code) for code in grid],
                [float(value) for value in shape],
            )
        )
    return found


def contributions(fitted: Fitted, found: list[Driver], rows: Rows) -> Array:
    """Rows by drivers: uplift less what it would be with typical values of that feature."""
    index = {feature.name: j for j, feature in enumerate(fitted.features)}
    uplift = fitted.predict_rows(rows).uplift
    best = uplift.argmax(axis=1)[:, None]
    out = np.zeros((len(rows), len(found)))
    for column, driver in zip(out.T, found, strict=True):
        for code in driver.typical:
            other = fitted.predict_rows(Rows(_with(rows.codes, index[driver.feature], code))).uplift
            column += np.take_along_axis(uplift - other, best, 1)[:, 0] / len(driver.typical)
    return out


def _best(fitted: Fitted, variants: list[Array]) -> Array:
    uplift = fitted.predict_rows(Rows(np.hstack(variants))).uplift
    return uplift.max(axis=1).reshape(len(variants), -1)


def _with(codes: Array, feature: int, values: Array | int) -> Array:
    changed = codes.copy()
    changed[feature] = values
    return changed


def _grid(feature: Feature, ordered: Array) -> list[int]:
    if isinstance(feature, Number):
        return np.unique(ordered[(np.linspace(0.02, 0.98, 13) * len(ordered)).astype(int)]).tolist()
    counts = np.bincount(ordered, minlength=CELLS)
    return [int(code) for code in np.argsort(-counts, kind="stable")[:8] if counts[code]]


def _value(feature: Feature, code: int) -> str | float | None:
    if code == 0:
        return None
    if isinstance(feature, Number):
        return float(feature.values()[code])
    return "(other)" if code == 1 else feature.levels[code - 2]
