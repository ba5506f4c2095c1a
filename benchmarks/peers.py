"""The peers, each as a function from training data to a function that predicts effects."""

import warnings

import numpy as np
import pandas as pd

REGULARISED = {"num_leaves": 8, "min_child_samples": 100, "learning_rate": 0.05}


def numeric(X: pd.DataFrame, X_test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """What a careful user gives a peer: dummies for text; medians and flags for NULLs."""
    both = pd.get_dummies(pd.concat([X, X_test]), dtype=float)
    for name in both.columns[both.isna().any()]:
        both[f"{name} is null"] = both[name].isna()
        both[name] = both[name].fillna(both[name].median())
    values = both.to_numpy(float)
    return values[: len(X)], values[len(X) :]


def lightgbm(kind="LGBMRegressor", **settings):
    import lightgbm

    warnings.filterwarnings("ignore", module="sklearn")
    return getattr(lightgbm, kind)(verbose=-1, random_state=0, **settings)


def causalml_x(X, treated, y, share, learner=None):
    from causalml.inference.meta import BaseXRegressor

    model = BaseXRegressor(learner=lightgbm() if learner is None else learner)
    model.fit(X=X, treatment=treated, y=y, p=None if share is None else np.full(len(y), share))
    return lambda new: model.predict(
        X=new, p=None if share is None else np.full(len(new), share)
    ).ravel()


def causalml_x_regularised(X, treated, y, share):
    return causalml_x(X, treated, y, share, lightgbm(**REGULARISED))


def _nuisances(share):
    from sklearn.dummy import DummyClassifier

    known = share is not None
    return {
        "model_y": lightgbm(**REGULARISED),
        "model_t": DummyClassifier() if known else lightgbm("LGBMClassifier", **REGULARISED),
        "discrete_treatment": True,
        "random_state": 0,
    }


def econml_forest(X, treated, y, share):
    from econml.dml import CausalForestDML

    return CausalForestDML(**_nuisances(share)).fit(y, treated, X=X).effect


def econml_nonparam(X, treated, y, share):
    from econml.dml import NonParamDML

    model = NonParamDML(model_final=lightgbm(**REGULARISED), **_nuisances(share))
    return model.fit(y, treated, X=X).effect


PEERS = {
    f.__name__: f for f in (causalml_x, causalml_x_regularised, econml_forest, econml_nonparam)
}
