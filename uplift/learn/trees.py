"""Boosted trees whose depth and number follow the evidence in held-out folds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xgboost as xgb

from uplift.arrays import Array, thin
from uplift.learn.target import Target, steepness, to_mean
from uplift.threads import cores, each

_OBJECTIVE = {"identity": "reg:squarederror", "logit": "binary:logistic", "log": "count:poisson"}
_BINS = 128
LARGE = 200_000
Settings = dict[str, Any]


@dataclass(frozen=True)
class Trees:
    """The mean of some boosters, in XGBoost's own binary JSON, as a correction to a margin."""

    models: list[Array]

    @classmethod
    def of(cls, boosters: list[xgb.Booster]) -> "Trees":
        return cls([np.frombuffer(booster.save_raw("ubj"), np.uint8) for booster in boosters])

    @cached_property
    def boosters(self) -> list[xgb.Booster]:
        boosters = [xgb.Booster({"nthread": 1}, model_file=bytearray(m)) for m in self.models]
        for booster in boosters:
            booster.num_boosted_rounds()  # Applies the setting now, and not in racing threads.
        return boosters

    def margin(self, codes: Array) -> Array:
        return sum(tree_margin(booster, codes) for booster in self.boosters) / len(self.models)


def tree_margin(booster: xgb.Booster, codes: Array, first: int = 0) -> Array:
    """The sum of the trees from `first` on."""
    if not codes.shape[1]:
        return np.zeros(0)
    return booster.inplace_predict(
        codes.T,
        iteration_range=(first, 0),
        predict_type="margin",
        base_margin=np.zeros(codes.shape[1], np.float32),
        missing=0,
        validate_features=False,
    )


class Boosting:
    """Grows one booster per fold in step, and stops where held-out loss stops falling."""

    def __init__(
        self, codes: Array, target: Target, folds: list[slice], size: int, seed: int
    ) -> None:
        """`size` is the number of rows to set the pace for."""
        self.size = size
        self.codes, self.target, self.folds, self.seed = codes, target, folds, seed
        sample = codes[:, thin(codes.shape[1], 10_000)].T
        self.cuts = xgb.QuantileDMatrix(sample, max_bin=_BINS, missing=0, nthread=1)
        self.plan: list[Settings] = []

    def cross_fit(self, starts: list[Array]) -> list[xgb.Booster]:
        """One model per fold, each from its own starting margin; none if trees do not help."""
        target, n = self.target, len(self.target.y)
        threads = max(1, cores() // len(self.folds)) if n >= LARGE else 1
        margins = [start[fold].copy() for start, fold in zip(starts, self.folds, strict=True)]
        matrices = each(
            lambda fold, start: self._matrix(_outside(fold, n), start, threads), self.folds, starts
        )
        curvature = np.mean(target.weight * steepness(to_mean(starts[0], target.link), target.link))
        shared = self._settings(float(curvature)) | {"nthread": threads}
        boosters = [xgb.Booster(shared, [matrix]) for matrix in matrices]
        step, most = (8, 400) if self.size < 30_000 else (5, 250) if self.size < LARGE else (4, 100)

        def advance(booster: xgb.Booster, matrix: xgb.DMatrix, margin: Array, fold: slice) -> float:
            done = len(self.plan) - step
            _grow(booster, matrix, self.plan[done:], done)
            margin += tree_margin(booster, self.codes[:, fold], done)
            return target.deviance(margin, fold)

        first = best = sum(map(target.deviance, margins, self.folds))
        kept, stale, depth = 0, 0, 3
        while len(self.plan) < most:
            noise = target.dispersion(np.concatenate(margins))
            if not noise > 1e-20:
                break
            # A split must explain six times what a useless one would.
            self.plan += [shared | {"max_depth": depth, "gamma": 6 * noise}] * step
            now = sum(each(advance, boosters, matrices, margins, self.folds))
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
        return [booster[:kept] for booster in boosters] if kept else []

    def refit(self, start: Array) -> Trees:
        """The same plan on all rows."""
        matrix = self._matrix(slice(None), start, 1)
        booster = xgb.Booster(self.plan[0], [matrix])
        _grow(booster, matrix, self.plan, 0)
        return Trees.of([booster])

    def _matrix(self, rows: Array | slice, start: Array, threads: int) -> xgb.DMatrix:
        target = self.target
        return xgb.QuantileDMatrix(
            (self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)).T,
            np.maximum(target.y[rows], 0) if target.link == "log" else target.y[rows],
            weight=target.weight[rows],
            base_margin=start[rows],
            ref=self.cuts,
            max_bin=_BINS,
            missing=0,
            nthread=threads,
        )

    def _settings(self, curvature: float) -> Settings:
        n = len(self.target.y)
        leaf = float(np.clip(np.sqrt(n) / 4, 3, 200)) * curvature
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
