"""The smooth model: a shrunken additive regression with a few interactions."""

from dataclasses import dataclass

import numpy as np

from uplift.arrays import Array, blocks, evenly_spaced
from uplift.learn.regression import shrinkage
from uplift.learn.regression.basis import Basis, Joint, Kind
from uplift.learn.regression.target import Target, steepness, to_margin, to_mean
from uplift.threads import parallel_map

BLOCK = 4096
_PILOT_ROWS = 40_000


@dataclass(frozen=True)
class Smooth:
    """A fitted sum of one table per feature, and interactions."""

    intercept: float
    features: list[int]
    tables: list[Array]
    joint: Joint | None = None
    joint_coef: Array | None = None

    def margin(self, codes: Array) -> Array:
        out = np.full(codes.shape[1], self.intercept)
        for part in blocks(len(out), 16 * BLOCK):
            for feature, table in zip(self.features, self.tables, strict=True):
                out[part] += table.take(codes[feature, part], mode="clip")
        if self.joint and self.joint_coef is not None:
            for part in blocks(len(out), BLOCK):
                out[part] += self.joint_coef @ self.joint.columns(codes[:, part], np.float64)
        return out

    def without(self, features: list[int]) -> tuple[Smooth, list[Array]]:
        """The model less these features' tables, and those tables."""
        tables = dict(zip(self.features, self.tables, strict=True))
        removed = [tables.pop(feature) for feature in features]
        rest = Smooth(self.intercept, [*tables], [*tables.values()], self.joint, self.joint_coef)
        return rest, removed


def fit_smooth(
    basis: Basis, codes: Array, target: Target, folds: list[slice]
) -> tuple[Smooth, list[Smooth]]:
    """The model of all rows, and one without each fold. `codes` follows the target's rows.

    With a link, the folds' models are one Newton step from a pilot fit, which costs one pass
    over the data in place of one per fold and step.
    """
    layout, n = basis.layout(), len(target.y)
    level = 0.0
    if target.offset is None:
        level = to_margin(float(np.average(target.y, weights=target.weight)), target.link)
    model, variance = Smooth(level, [], []), None
    if target.link != "identity":
        # Rare events need more rows for the same precision.
        rarity = max(1.0, 0.05 * n / max(int(np.count_nonzero(target.y)), 1))
        pilot = evenly_spaced(n, int(_PILOT_ROWS * rarity))
        pilot_codes, start = codes[:, pilot], target.start()[pilot]
        margin, reached = model.margin(pilot_codes), np.zeros(len(layout[0]))
        for _ in range(10):
            moments = _moments(basis, codes, target, pilot, model, level)
            coef, variance = shrinkage.solve(moments, len(start), layout, target.link, variance)
            before, loss = margin, target.deviance(margin + start, pilot)
            for _ in range(4):  # Newton's step overshoots where events are rare.
                model = _collapse(basis, coef, moments, level)
                margin = model.margin(pilot_codes)
                if target.deviance(margin + start, pilot) < loss + 0.02 * abs(loss):
                    break
                coef = (coef + reached) / 2
            reached = coef
            if np.std(margin - before) < 0.2:
                break
    parts = parallel_map(lambda fold: _moments(basis, codes, target, fold, model, level), folds)
    whole = np.sum(parts, axis=0)
    coef, variance = shrinkage.solve(whole, n, layout, target.link, variance)
    models = []
    for fold, part in zip(folds, parts, strict=True):
        rest, size = whole - part, n - len(target.y[fold])
        # A fresh start: the variances above have seen this fold.
        fitted = shrinkage.solve(rest, size, layout, target.link)[0] if size else coef * 0
        models.append(_collapse(basis, fitted, whole, level))
    return _collapse(basis, coef, whole, level), models


def cross_products(basis: Basis, codes: Array, target: Target) -> Array:
    """Of the columns and, last, the response, on the outcome's own scale."""
    return _moments(basis, codes, target, slice(None), Smooth(0.0, [], []), 0.0)


def _moments(
    basis: Basis, codes: Array, target: Target, part: slice, model: Smooth, level: float
) -> Array:
    """Cross-products of the columns and the working response around `model`."""
    codes = codes[:, part]
    margin = model.margin(codes)
    mean = to_mean(margin + target.start()[part], target.link)
    gain = steepness(mean, target.link)
    if target.link != "identity" and len(gain):
        # The floor shortens steps from where the link is flat; it does not move the solution.
        gain = np.maximum(gain, 0.02 * gain.mean())
    response = margin - level + (target.y[part] - mean) / gain
    root = np.sqrt(target.weight[part] * gain).astype(np.float32)
    width = len(basis.layout()[0]) + 1
    moments = np.zeros((width, width))
    for rows in blocks(len(root), BLOCK):
        columns = np.empty((width, rows.stop - rows.start), np.float32)
        basis.fill(codes[:, rows].astype(np.intp), columns[:-1])
        columns[-1] = response[rows]
        columns *= root[rows]
        moments += columns @ columns.T
    return moments


def _collapse(basis: Basis, coef: Array, moments: Array, level: float) -> Smooth:
    """Sum each feature's columns into one table, dropping what could not matter."""
    means = moments[0, :-1] / moments[0, 0]
    power = coef**2 * np.maximum(moments.diagonal()[:-1] / moments[0, 0] - means**2, 0)
    order = np.argsort(power)
    live = np.ones(len(coef), bool)
    live[order[np.cumsum(power[order]) <= 2e-5 * power.sum()]] = False
    group, kinds = basis.layout()
    live[kinds[group] == Kind.FIXED] = True
    intercept = float(level + coef[0] + coef[~live] @ means[~live])
    coef = coef * live
    tables: dict[int, Array] = {}
    at = 1
    for term in basis.terms:
        part = slice(at, at := at + len(term.table))
        if live[part].any():
            tables[term.feature] = tables.get(term.feature, 0) + coef[part] @ term.table
    joint = basis.joint.select(live[at:]) if basis.joint else None
    compact = [table.astype(np.float32) for table in tables.values()]
    return Smooth(intercept, [*map(int, tables)], compact, joint, coef[at:][live[at:]])
