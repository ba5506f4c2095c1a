"""The scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from uplift import archive
from uplift.amounts import Cap, LargeAmounts, bounded
from uplift.errors import UpliftError
from uplift.evaluation.curves import Evaluation
from uplift.learn.effects.candidates import BaseModels
from uplift.learn.effects.fit import Learner, fit
from uplift.learn.effects.fitted import Fitted, Prediction
from uplift.learn.evidence.explain import contributions
from uplift.learn.evidence.held_out import Evidence, fit_with_evidence
from uplift.learn.evidence.leaks import refuse_leaks
from uplift.learn.evidence.randomization import without_false_claims
from uplift.learn.features import as_table
from uplift.learn.training import Training, encode_rows, prepare
from uplift.observed import Observed, check_aligned, observe


class _Estimator(BaseEstimator):
    control: Any
    learner: Learner
    random_state: int | None
    cap: Cap
    fitted_: Fitted
    large_amounts_: LargeAmounts | None
    adjusted_for_: str | None

    def fit(
        self,
        X: Any,
        arm: Any,
        y: Any,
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
        """
        check_aligned(
            X=X, arm=arm, y=y, propensity=propensity, groups=groups, experiment=experiment
        )
        observed = observe(arm, y, self.control, propensity, groups, experiment)
        return self.fit_observed(as_table(X), observed)

    def fit_observed(self, table: pa.Table, observed: Observed) -> Self:
        """`fit`, on inputs that are already checked."""
        y, self.large_amounts_ = bounded(observed.y, "none" if observed.binary else self.cap)
        observed = replace(observed, y=y)
        training = prepare(table, observed, self.random_state or 0, dense=bool(self._base()))
        refuse_leaks(training)
        training, self.adjusted_for_ = without_false_claims(training)
        # Idle BLAS threads spin, and take the cores from the booster's.
        with threadpool_limits(1, "blas"):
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

    @property
    def arms_(self) -> list[Any]:
        """The non-control arms, in the order of `predict`'s columns."""
        return self.fitted_.labels[1:]

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self, "fitted_")
        names = [feature.name for feature in self.fitted_.features]
        if isinstance(X, pd.DataFrame):
            X = X.loc[:, X.columns.map(str).isin(names)] if set(names) <= {*map(str, X)} else X
        elif not hasattr(X, "__arrow_c_stream__"):
            if (X := as_table(X)).num_columns != len(names):
                raise UpliftError(f"The model takes {len(names)} features, not {X.num_columns}.")
            X = X.rename_columns(names)
        with threadpool_limits(1, "blas"):
            return self.fitted_.predict(as_table(X))

    def _frame(self, X: Any, values: Any) -> pd.DataFrame:
        index = X.index if isinstance(X, pd.DataFrame) else None
        columns = self.fitted_.labels[-values.shape[1] :]
        return pd.DataFrame(values, index=index, columns=columns, dtype=np.float64)

    def _base(self) -> BaseModels:
        return BaseModels()

    def _fit(self, training: Training) -> Fitted:
        return fit(training, self.learner, self._base()).fitted


class SLearner(_Estimator):
    """One outcome model with the arm as a feature."""

    learner: Learner = "s"

    def __init__(
        self,
        control: Any,
        outcome_model: Any = None,
        random_state: int | None = 0,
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
        random_state: int | None = 0,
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


class UpliftModel(_Estimator):
    """An uplift model that needs no tuning, with held-out evidence of its worth in `evidence_`."""

    evidence_: Evidence

    def __init__(
        self,
        control: Any,
        learner: Learner = "auto",
        random_state: int | None = 0,
        cap: Cap = "auto",
    ):
        self.control = control
        self.learner = learner
        self.random_state = random_state
        self.cap = cap

    @property
    def evaluation_(self) -> Evaluation | None:
        """Curves and areas on held-out rows; None where an arm was too small to split."""
        return self.evidence_.evaluation

    def reasons(self, X: Any, top: int = 3) -> pd.DataFrame:
        """The features that move each customer's best uplift furthest from a typical one's."""
        check_is_fitted(self, "fitted_")
        drivers = self.evidence_.drivers[:10]
        rows = encode_rows(self.fitted_.features, as_table(X), dense=False)
        effects = contributions(self.fitted_, drivers, rows)
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :top]
        names = np.array([driver.feature for driver in drivers])
        columns = {}
        for place, chosen in enumerate(order.T, 1):
            columns[f"reason_{place}"] = names[chosen]
            columns[f"effect_{place}"] = effects[np.arange(len(rows)), chosen]
        return pd.DataFrame(columns, index=getattr(X, "index", range(len(rows))))

    def to_bytes(self) -> bytes:
        """JSON, arrays and XGBoost's own format in a zip; no pickle."""
        check_is_fitted(self, "fitted_")
        return archive.dumps([self.get_params(), self.fitted_, self.evidence_])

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
