"""The scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from uplift import archive
from uplift.amounts import Cap, LargeAmounts, bounded
from uplift.arrays import Array
from uplift.errors import UpliftError, listing
from uplift.evaluation.curves import Evaluation
from uplift.evaluation.rows import EvaluationRows
from uplift.learn.effects.candidates import BaseModels
from uplift.learn.effects.fit import Learner, fit
from uplift.learn.effects.fitted import Fitted, Prediction
from uplift.learn.effects.judging import fitted_rows
from uplift.learn.effects.outcomes import Outcomes
from uplift.learn.evidence.explain import contributions
from uplift.learn.evidence.held_out import Evidence, fit_with_evidence
from uplift.learn.evidence.leaks import refuse_leaks
from uplift.learn.evidence.randomization import without_false_claims
from uplift.learn.features import as_table
from uplift.learn.regression.target import Link, steepness
from uplift.learn.training import Training, encode_rows, prepare
from uplift.observed import Observed, check_aligned, observe, split_target

Seed = int | np.random.RandomState | None


class _Estimator(BaseEstimator):
    control: Any
    learner: Learner
    random_state: Seed
    cap: Cap
    fitted_: Fitted
    large_amounts_: LargeAmounts | None
    adjusted_for_: str | None

    def fit(
        self,
        X: Any,
        arm: Any,
        y: Any = None,
        propensity: Any = None,
        groups: Any = None,
        experiment: Any = None,
    ) -> Self:
        """Estimate each arm's effect on `y` against control, given the features `X`.

        Valid where the arm was randomized, or chosen only from what `X` records.

        `propensity` is each row's probability of the arm that it got, a frame with a column per
        arm (NaN where unknown), or "randomized" for a plain test; without it, it is estimated.
        Rows that share a value of `groups` stay in one fold. `experiment` separates pooled tests
        whose splits or base rates differ; baselines are predicted for the last in natural order.

        For scikit-learn's tools, `arm` may be a frame of `arm`, `y` and, optionally, `propensity`.
        """
        if y is None:
            arm, y, logged = split_target(arm)
            propensity = propensity if logged is None else logged
        check_aligned(
            X=X, arm=arm, y=y, propensity=propensity, groups=groups, experiment=experiment
        )
        observed = observe(arm, y, self.control, propensity, groups, experiment)
        return self.fit_observed(as_table(X), observed)

    def fit_observed(self, table: pa.Table, observed: Observed) -> Self:
        """`fit`, on inputs that are already checked."""
        y, self.large_amounts_ = bounded(observed.y, "none" if observed.binary else self.cap)
        observed = replace(observed, y=y)
        seed = self.random_state
        seed = seed.randint(2**31 - 100) if isinstance(seed, np.random.RandomState) else seed or 0
        # Idle BLAS threads spin, and take the cores from the booster's.
        with threadpool_limits(1, "blas"):
            training = prepare(table, observed, int(seed), dense=bool(self._base()))
            refuse_leaks(training)
            training, self.adjusted_for_ = without_false_claims(training)
            self.fitted_ = self._fit(training)
        return self

    def predict(self, X: Any) -> pd.DataFrame:
        """Expected effect for customers like each row: a column per non-control arm."""
        return self._frame(X, self._predict(X).uplift)

    def predict_outcomes(self, X: Any) -> pd.DataFrame:
        """Expected outcome under each arm, control first."""
        prediction = self._predict(X)
        effects = np.insert(prediction.uplift.astype(np.float64), 0, 0, axis=1)
        return self._frame(X, prediction.baseline[:, None] + effects)

    def predict_ratio(self, X: Any) -> pd.DataFrame:
        """The two-model ratio score: each arm's expected outcome over control's."""
        outcomes = self.predict_outcomes(X)
        return outcomes.iloc[:, 1:].div(outcomes.iloc[:, 0].clip(lower=1e-9), axis=0)

    def score(self, X: Any, y: Any) -> float:
        """The squared error of the effects that it saves over predicting none; higher is better.

        `y` is a frame of `arm`, `y` and, optionally, `propensity`, of rows that were not fitted on.
        """
        arm, outcome, propensity = split_target(y)
        check_aligned(X=X, y=y)
        observed, table = observe(arm, outcome, self.control, propensity), self._table(X)
        if unknown := [label for label in observed.labels if label not in self.fitted_.labels]:
            raise UpliftError(f"The model does not know the arm {listing(unknown)}.")
        observed = replace(observed, y=bounded(observed.y, self.cap)[0])
        means = self.predict_outcomes(table)[observed.labels].to_numpy()
        rows, gains = EvaluationRows.as_logged(observed, means), []
        if propensity is None:
            rows = fitted_rows(observed, table)
        for index in range(1, len(observed.labels)):
            keep, comparison = rows.comparison(np.full(len(observed), index))
            uplift = (means[:, index] - means[:, 0])[keep]
            gains.append(np.mean(uplift * (2 * comparison.effects - uplift)))
        return float(np.mean(gains))

    @property
    def feature_names_in_(self) -> Array:
        return np.array([feature.name for feature in self.fitted_.features], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.fitted_.features)

    @property
    def arms_(self) -> list[Any]:
        """The non-control arms, in the order of `predict`'s columns."""
        return self.fitted_.labels[1:]

    def _predict(self, X: Any) -> Prediction:
        table = self._table(X)
        with threadpool_limits(1, "blas"):
            return self.fitted_.predict(table)

    def _table(self, X: Any) -> pa.Table:
        """A frame's columns are taken by name, and an array's by position."""
        check_is_fitted(self, "fitted_")
        names = list(self.feature_names_in_)
        if isinstance(X, pd.DataFrame):
            return as_table(
                X.loc[:, X.columns.map(str).isin(names)] if {*names} <= {*map(str, X)} else X
            )
        if hasattr(X, "__arrow_c_stream__"):
            X = pa.table(X)
            return as_table(X.select(names) if {*names} <= {*X.column_names} else X)
        if (table := as_table(X)).num_columns != len(names):
            raise UpliftError(f"The model takes {len(names)} features, not {table.num_columns}.")
        return table.rename_columns(names)

    def _frame(self, X: Any, values: Any) -> pd.DataFrame:
        index = X.index if isinstance(X, pd.DataFrame) else None
        columns = self.fitted_.labels[-values.shape[1] :]
        return pd.DataFrame(values, index=index, columns=columns, dtype=np.float64)

    def _base(self) -> BaseModels:
        return BaseModels()

    def _fit(self, training: Training) -> Fitted:
        return fit(training, self.learner, self._base()).fitted


class BareModel(_Estimator):
    """`UpliftModel` with no evidence, which would take a second fit."""

    def __init__(
        self, control: Any, learner: Learner = "auto", random_state: Seed = 0, cap: Cap = "auto"
    ):
        self.control = control
        self.learner = learner
        self.random_state = random_state
        self.cap = cap


class Sketch(BareModel):
    """Takes `SHARE` of some rows, and fits them at the pace that suits them all."""

    SHARE = 0.25

    def _fit(self, training: Training) -> Fitted:
        return super()._fit(replace(training, size=int(training.size / self.SHARE)))


class SLearner(_Estimator):
    """One outcome model with the arm as a feature."""

    learner: Learner = "s"

    def __init__(
        self,
        control: Any,
        outcome_model: Any = None,
        random_state: Seed = 0,
        cap: Cap = "auto",
    ):
        self.control = control
        self.outcome_model = outcome_model
        self.random_state = random_state
        self.cap = cap

    def _base(self) -> BaseModels:
        return BaseModels(self.outcome_model)


class TLearner(SLearner):
    """One outcome model per arm."""

    learner = "t"


class XLearner(_Estimator):
    """Effects imputed from the other arm's held-out model, regressed, and mixed by propensity."""

    learner = "x"

    def __init__(
        self,
        control: Any,
        outcome_model: Any = None,
        effect_model: Any = None,
        propensity_model: Any = None,
        random_state: Seed = 0,
        cap: Cap = "auto",
    ):
        self.control = control
        self.outcome_model = outcome_model
        self.effect_model = effect_model
        self.propensity_model = propensity_model
        self.random_state = random_state
        self.cap = cap

    def _base(self) -> BaseModels:
        return BaseModels(self.outcome_model, self.effect_model, self.propensity_model)


class UpliftModel(BareModel):
    """An uplift model that needs no tuning, with held-out evidence of its worth in `evidence_`."""

    evidence_: Evidence

    @property
    def evaluation_(self) -> Evaluation | None:
        """Curves and areas on held-out rows; None where an arm was too small to split."""
        return self.evidence_.evaluation

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The low and the high end for `predict`. Over customers, about `level` of them cover."""
        if not 0 < level < 1:
            raise UpliftError(f"level is between 0 and 1, such as 0.95, not {level!r}.")
        found = self._predict(X)
        reach = ndtri((1 + level) / 2) * self.errors(found.baseline)
        return self._frame(X, found.uplift - reach), self._frame(X, found.uplift + reach)

    def errors(self, baseline: Array) -> Array:
        """Rows by arms: the standard error of the uplift, which grows as the outcome's does."""
        outcomes, evidence = self.fitted_.outcomes, self.evidence_
        link: Link = outcomes.link if isinstance(outcomes, Outcomes) else "identity"
        usual = max(float(steepness(np.array(evidence.mean_baseline), link)), 1e-9)
        scale = np.sqrt(0.55 + 0.45 * (steepness(baseline, link) / usual) ** 2)
        return scale[:, None] * np.array([arm.error for arm in evidence.arms], np.float32)

    def reasons(self, X: Any, top: int = 3) -> pd.DataFrame:
        """The features that move each customer's best uplift furthest from a typical one's."""
        table, drivers = self._table(X), self.evidence_.drivers[:10]
        rows = encode_rows(self.fitted_.features, table, dense=False)
        effects = contributions(self.fitted_, drivers, rows)
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :top]
        names = np.array([driver.feature for driver in drivers])
        columns = {}
        for place, chosen in enumerate(order.T, 1):
            columns[f"reason_{place}"] = names[chosen]
            columns[f"effect_{place}"] = effects[np.arange(len(rows)), chosen]
        return pd.DataFrame(
            columns, index=X.index if isinstance(X, pd.DataFrame) else range(len(rows))
        )

    def to_bytes(self) -> bytes:
        """JSON, arrays and XGBoost's own format in a zip; no pickle."""
        check_is_fitted(self, "fitted_")
        params = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        return archive.dumps([params, self.fitted_, self.evidence_])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        match archive.loads(data):
            case [dict() as params, Fitted() as fitted, Evidence() as evidence]:
                model = cls(**params)
                model.fitted_, model.evidence_ = fitted, evidence
                return model
        raise UpliftError("These bytes are not a stored UpliftModel.")

    def _fit(self, training: Training) -> Fitted:
        fitted, evidence = fit_with_evidence(training, self.learner)
        self.evidence_ = replace(
            evidence, large_amounts=self.large_amounts_, adjusted_for=self.adjusted_for_
        )
        return fitted
