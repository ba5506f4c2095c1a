"""Boosted trees whose depth and number follow the evidence in held-out folds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xgboost as xgb

from uplift.arrays import Array, evenly_spaced
from uplift.learn.features import CELLS
from uplift.learn.regression.target import Target, steepness, to_mean
from uplift.threads import cores, parallel_map

LARGE = 200_000
_OBJECTIVE = {"identity": "reg:squarederror", "logit": "binary:logistic", "log": "count:poisson"}
_BINS = 128
_MOST_FEATURES = 36
Settings = dict[str, Any]


@dataclass(frozen=True)
class Trees:
    """A booster in XGBoost's own binary JSON, as a correction to a margin."""

    model: Array
    features: Array | None
    """The features that it was given; None for all."""

    @classmethod
    def of(cls, booster: xgb.Booster, features: Array | None) -> Trees:
        return cls(np.frombuffer(booster.save_raw("ubj"), np.uint8), features)

    @cached_property
    def booster(self) -> xgb.Booster:
        booster = xgb.Booster({"nthread": 1}, model_file=bytearray(self.model))
        booster.num_boosted_rounds()  # Applies the setting now, and not in racing threads.
        return booster

    def margin(self, codes: Array) -> Array:
        return _margin(self.booster, _only(codes, self.features))


class Boosting:
    """Grows one booster per fold in step, and stops where held-out loss stops falling."""

    def __init__(
        self, codes: Array, target: Target, size: int, favourites: list[int], seed: int
    ) -> None:
        """`size` is the number of rows to set the pace for. `favourites` are never screened out."""
        self.codes, self.target, self.size = codes, target, size
        self.favourites, self.seed = favourites, seed
        self.plan: list[Settings] = []
        self.cuts = _cuts(codes) if len(codes) <= _MOST_FEATURES else None

    def cross_fit(self, folds: list[slice], starts: list[Array]) -> list[Trees]:
        """One model per fold, each from its own starting margin; none if trees do not help."""
        target, n = self.target, len(self.target.y)
        threads = max(1, cores() // len(folds)) if n >= LARGE else 1
        margins = [start[fold].copy() for start, fold in zip(starts, folds, strict=True)]
        given = parallel_map(
            lambda fold, start: self._matrix(_outside(fold, n), start, threads), folds, starts
        )
        curvature = np.mean(target.weight * steepness(to_mean(starts[0], target.link), target.link))
        shared = self._settings(float(curvature)) | {"nthread": threads}
        boosters = [xgb.Booster(shared, [matrix]) for matrix, _ in given]
        held_out = [
            _only(self.codes[:, f], used) for f, (_, used) in zip(folds, given, strict=True)
        ]
        step, most = (8, 400) if self.size < 30_000 else (5, 250) if self.size < LARGE else (4, 100)

        def advance(index: int) -> float:
            done = len(self.plan) - step
            _grow(boosters[index], given[index][0], self.plan[done:], done)
            margins[index] += _margin(boosters[index], held_out[index], done)
            return target.deviance(margins[index], folds[index])

        first = best = sum(map(target.deviance, margins, folds, strict=True))
        kept, stale, depth = 0, 0, 3
        while len(self.plan) < most:
            noise = target.dispersion(np.concatenate(margins))
            if not noise > 1e-20:
                break
            # A split must explain six times what a useless one would.
            self.plan += [shared | {"max_depth": depth, "gamma": 6 * noise}] * step
            now = sum(parallel_map(advance, range(len(folds))))
            # A gain must beat chance, and on large data be worth its time in scoring.
            worth = max(0.5 * noise, 0.004 * (first - best), n * 5e-6 * noise)
            stale = 0 if now < best - worth else stale + 1
            if not stale:
                best, kept = now, len(self.plan)
            if depth == 3 and first - best > 150 * noise and (stale or len(self.plan) >= 3 * step):
                depth, stale = 6, 0
            if stale >= (2 if kept and self.size < LARGE else 1):
                break
        self.plan = self.plan[:kept]
        pairs = zip(boosters, given, strict=True)
        return [Trees.of(booster[:kept], used) for booster, (_, used) in pairs if kept]

    def refit(self, start: Array) -> Trees:
        """The same plan on all rows."""
        matrix, used = self._matrix(slice(None), start, 1)
        booster = xgb.Booster(self.plan[0], [matrix])
        _grow(booster, matrix, self.plan, 0)
        return Trees.of(booster, used)

    def _matrix(
        self, rows: Array | slice, start: Array, threads: int
    ) -> tuple[xgb.DMatrix, Array | None]:
        target, cuts, used = self.target, self.cuts, None
        codes = self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        y, weight, start = target.y[rows], target.weight[rows], start[rows]
        if cuts is None:
            # Each fold screens on its own rows, or held-out loss would reward the luckiest noise.
            mean = to_mean(start, target.link)
            gains = _split_gains(codes, weight * (y - mean), weight * steepness(mean, target.link))
            gains[self.favourites] = np.inf
            used = np.sort(np.argsort(-gains, kind="stable")[:_MOST_FEATURES])
            cuts = _cuts(codes := codes[used])
        matrix = xgb.QuantileDMatrix(
            codes.T,
            np.maximum(y, 0) if target.link == "log" else y,
            weight=weight,
            base_margin=start,
            ref=cuts,
            max_bin=_BINS,
            missing=0,
            nthread=threads,
        )
        return matrix, used

    def _settings(self, curvature: float) -> Settings:
        leaf = float(np.clip(np.sqrt(len(self.target.y)) / 4, 3, 200)) * curvature
        return {
            "objective": _OBJECTIVE[self.target.link],
            "base_score": 0.5,
            "eta": 0.1 if self.size < 30_000 else 0.2 if self.size < LARGE else 0.4,
            "max_bin": _BINS,
            "min_child_weight": leaf,
            "lambda": leaf,
            "subsample": 0.7 if self.size < 50_000 else 1.0,
            "seed": self.seed,
            "seed_per_iteration": True,
        } | ({"max_delta_step": 0.3} if self.target.link == "log" else {})


def _split_gains(codes: Array, gradient: Array, hessian: Array) -> Array:
    """Per feature, what the best band of its values would gain over the rest."""
    gradient = gradient - hessian * gradient.sum() / hessian.sum()
    gains = np.zeros(len(codes))
    for feature, column in enumerate(codes):
        column = column.astype(np.intp)
        total = np.append(0, np.bincount(column, gradient, CELLS).cumsum())
        share = np.append(0, np.bincount(column, hessian, CELLS).cumsum()) / hessian.sum()
        edges = np.searchsorted(share, np.linspace(0, 0.999, 11))
        band, size = (np.subtract.outer(v[edges], v[edges]) for v in (total, share))
        gains[feature] = (band**2 / np.maximum(np.abs(size) * (1 - np.abs(size)), 0.01)).max()
    return gains


def _cuts(codes: Array) -> xgb.DMatrix:
    sample = codes[:, evenly_spaced(codes.shape[1], 4000)].T
    return xgb.QuantileDMatrix(sample, max_bin=_BINS, missing=0, nthread=1)


def _only(codes: Array, features: Array | None) -> Array:
    return codes if features is None else codes[features]


def _margin(booster: xgb.Booster, codes: Array, first: int = 0) -> Array:
    """The sum of the trees from `first` on."""
    if not codes.shape[1]:
        return np.zeros(0)
    return booster.inplace_predict(
        np.ascontiguousarray(codes.T),
        iteration_range=(first, 0),
        predict_type="margin",
        base_margin=np.zeros(codes.shape[1], np.float32),
        missing=0,
        validate_features=False,
    )


def _outside(fold: slice, n: int) -> Array | slice:
    """The rows not in a fold; a slice, which copies nothing, where they are contiguous."""
    if fold.start == 0 or fold.stop == n:
        return slice(fold.stop, n) if fold.start == 0 else slice(0, fold.start)
    return np.r_[: fold.start, fold.stop : n]


def _grow(booster: xgb.Booster, matrix: xgb.DMatrix, plan: list[Settings], done: int) -> None:
    current = None
    for index, settings in enumerate(plan, done):
        if settings != current:
            booster.set_param(current := settings)
        booster.update(matrix, index)
