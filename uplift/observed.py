"""Arms, outcomes and assignment probabilities as users pass them, checked and made arrays."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from uplift.arrays import Array
from uplift.errors import UpliftError, listing, suggestion
from uplift.estimate import total_se

MAX_ARMS = 32


@dataclass(frozen=True)
class Observed:
    """What happened to each row. Arm 0 is control."""

    labels: list[Any]
    arm: Array
    y: Array
    logged: Array
    """Rows by arms: the probability of each arm, NaN where it was not logged."""
    group: Array | None
    """A 64-bit key per row, equal within a customer or cluster."""
    experiment: Array
    current_from: int | None = None
    """Baselines are predicted for the experiments from this one on; None for the last alone."""
    ordered_from: int | None = None
    """The experiments after this one follow it, and each other, in time."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> Observed:
        return replace(
            self,
            arm=self.arm[rows],
            y=self.y[rows],
            logged=self.logged[rows],
            group=None if self.group is None else self.group[rows],
            experiment=self.experiment[rows],
        )

    @property
    def binary(self) -> bool:
        return bool(((self.y == 0) | (self.y == 1)).all())

    @property
    def era(self) -> Array | None:
        """Each row's place in time, where the rows have several."""
        if self.ordered_from is None or self.experiment.max() <= self.ordered_from:
            return None
        return np.maximum(self.experiment, self.ordered_from)

    def worth(self, weight: Array, counted: Array) -> Array:
        """Each row's experiment's precision under these inverse probabilities, at a mean of 1.

        Pooled as equals, a campaign with a few holdouts would drown an even test in its noise.
        """
        squares, size = (np.bincount(self.experiment, v * counted) for v in (weight**2, 1))
        worth = np.divide(size, squares, out=np.zeros(len(size)), where=squares > 0)[
            self.experiment
        ]
        return worth / worth[counted].mean() if worth[counted].any() else worth

    def clusters(self, rows: Array | slice = slice(None)) -> Array | None:
        return None if self._codes is None else self._codes[rows]

    @cached_property
    def _codes(self) -> Array | None:
        return None if self.group is None else cluster_codes(self.group)


def cluster_codes(keys: Array) -> Array | None:
    """Dense codes for clustered errors, or None where every row is its own cluster."""
    ordered = np.sort(keys)
    return pd.factorize(keys)[0] if (ordered[1:] == ordered[:-1]).any() else None


def own(matrix: Array, arm: Array) -> Array:
    """Each row's entry for the given arm."""
    return np.take_along_axis(matrix, arm[:, None].astype(np.intp), axis=1)[:, 0]


def check_aligned(**inputs: Any) -> None:
    """Refuse inputs of different lengths, or pandas inputs whose indexes disagree."""
    given = {k: v for k, v in inputs.items() if not isinstance(v, str) and hasattr(v, "__len__")}
    rows = {k: v.shape[0] if getattr(v, "shape", ()) else len(v) for k, v in given.items()}
    if len(set(rows.values())) > 1:
        sizes = ", ".join(f"{name} has {count:,}" for name, count in rows.items())
        raise UpliftError(f"Every input needs one entry per row, but {sizes}.")
    indexed = [(k, v.index) for k, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise UpliftError(
                f"The indexes of {indexed[0][0]} and {name} disagree, so their rows may not "
                "match. Align them, or pass arrays."
            )


def split_target(target: Any) -> tuple[Any, Any, Any]:
    """The arm, outcome and propensity in scikit-learn's one target."""
    names = getattr(target, "column_names", getattr(target, "columns", None))
    names = getattr(getattr(target, "dtype", None), "names", None) if names is None else list(names)
    if not {"arm", "y"} <= set(names or ()):
        raise UpliftError(
            "Give the arm and the outcome apart, or one frame with the columns 'arm', 'y' and, "
            f"if known, 'propensity'; found {listing(names or ()) or 'no columns'}."
        )
    return (
        target["arm"],
        target["y"],
        target["propensity"] if "propensity" in (names or ()) else None,
    )


def numbers(values: Any, name: str) -> Array:
    """`values` as finite floats."""
    try:
        result = _column(values, name).to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise UpliftError(f"The {name} must be numbers or booleans: {error}") from None
    if bad := int((~np.isfinite(result)).sum()):
        raise UpliftError(f"The {name} is NULL or infinite in {bad:,} rows. Fill or drop them.")
    return result


def check_number_of_arms(found: Collection[Any]) -> None:
    if not 2 <= len(found) <= MAX_ARMS:
        raise UpliftError(
            f"Uplift needs 2 to {MAX_ARMS} arms, control included; found {listing(found)}."
        )


def observe(
    arm: Any,
    y: Any,
    control: Any,
    propensity: Any = None,
    groups: Any = None,
    experiment: Any = None,
) -> Observed:
    """Check the inputs of a fit or an evaluation; `UpliftModel.fit` describes them."""
    codes, found = _factorize(arm, "arm")
    if control not in found:
        raise UpliftError(
            f"The control label {control!r} is not among the arms found: {listing(found)}."
            + suggestion(str(control), map(str, found))
        )
    check_number_of_arms(found)
    labels = sorted(found, key=lambda label: (label != control, str(label)))
    arms = np.array([labels.index(label) for label in found], np.int8)[codes]
    tests = np.zeros(len(arms), np.intp)
    if experiment is not None:
        tests, names = _factorize(experiment, "experiment")
        if all(isinstance(name, str) for name in names) and not _is_categorical(experiment):
            tests = np.argsort(sorted(range(len(names)), key=lambda i: _natural(names[i])))[tests]
    keys = None
    if groups is not None:
        column = _column(groups, "groups")
        if column.isna().any():
            raise UpliftError("groups is NULL in some rows; give each a customer or cluster.")
        keys = pd.util.hash_pandas_object(column, index=False, categorize=False).to_numpy()
    logged = _probabilities(propensity, labels, arms, tests)
    return Observed(labels, arms, numbers(y, "outcome"), logged, keys, tests)


def _column(values: Any, name: str) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    if np.shape(values)[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if np.ndim(values) != 1:
        raise UpliftError(f"The {name} must be one column, not of shape {np.shape(values)}.")
    return pd.Series(np.asarray(values) if hasattr(values, "__arrow_c_stream__") else values)


def _factorize(values: Any, name: str) -> tuple[Array, list[Any]]:
    codes, found = pd.factorize(_column(values, name), sort=True)
    if missing := int((codes < 0).sum()):
        raise UpliftError(f"The {name} is NULL in {missing:,} rows. Fill or drop them.")
    return codes, found.tolist()


def _is_categorical(values: Any) -> bool:
    return isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


def _natural(name: str) -> list[str | int]:
    """Sorts test_9 before test_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _probabilities(propensity: Any, labels: list[Any], arm: Array, experiment: Array) -> Array:
    n, k = len(arm), len(labels)
    logged = np.full((n, k), np.nan)
    if propensity is None:
        return logged
    if isinstance(propensity, str):
        if propensity != "randomized":
            raise UpliftError(f"propensity is numbers or 'randomized', not {propensity!r}.")
        counts = np.bincount(experiment * k + arm, minlength=(experiment.max() + 1) * k)
        table = counts.reshape(-1, k)
        return (table / table.sum(axis=1, keepdims=True))[experiment]
    if isinstance(propensity, pd.DataFrame):
        if missing := [label for label in labels if label not in propensity]:
            raise UpliftError(f"The propensity table lacks a column for {listing(missing)}.")
        logged = propensity[labels].to_numpy(dtype=np.float64, copy=True)
    else:
        values = np.full(n, propensity) if np.isscalar(propensity) else propensity
        logged[np.arange(n), arm] = numbers(values, "propensity")
    got = own(logged, arm)
    if (bad := (got <= 0) | (got > 1)).any():
        raise UpliftError(
            "The propensity is the probability of the arm that the row got, above 0 and at most "
            f"1; found {got[bad][0]:g} in {bad.sum():,} rows."
        )
    if k == 2:
        _refuse_chance_of_treatment(got, arm == 1)
        logged[np.arange(n), 1 - arm] = 1 - got
    logged[(got == 1)[:, None] & np.isnan(logged)] = 0
    return logged


def _refuse_chance_of_treatment(got: Array, treated: Array) -> None:
    """Other libraries take the chance of treatment for every row, which here biases the effect."""

    def misfit(side: Array, chance: Array) -> float:
        """How far a side's inverse probabilities are from summing to everyone."""
        excess = (side / chance)[usable] - 1
        return abs(excess.sum()) / max(total_se(excess), 1e-9)

    usable = got < 1
    flipped = np.where(usable, 1 - got, 1)
    if misfit(~treated, got) > 6 and max(misfit(treated, got), misfit(~treated, flipped)) < 3:
        raise UpliftError(
            "The propensity is the probability of the arm that the row got, but these look like "
            "the chance of treatment in every row. Use 1 - p in the control rows."
        )
