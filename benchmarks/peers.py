"""The peers, each as a function from training data to a function that predicts effects.

Those with intervals predict three rows: the effect, and the low and high end at 95%.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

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

    model = CausalForestDML(**_nuisances(share)).fit(y, treated, X=X)
    return lambda new: np.array([model.effect(new), *model.effect_interval(new)])


def propensity(X, treated, share):
    """Each row's, out of fold, and a function for new rows."""
    from sklearn.model_selection import cross_val_predict

    if share is not None:
        return np.full(len(X), share), lambda new: np.full(len(new), share)
    model = lightgbm("LGBMClassifier", **REGULARISED)
    held_out = cross_val_predict(model, X, treated, method="predict_proba")[:, 1]
    model.fit(X, treated)
    return held_out.clip(0.01, 0.99), lambda new: model.predict_proba(new)[:, 1].clip(0.01, 0.99)


def bcf(X, treated, y, share):
    from stochtree import BCFModel

    warnings.filterwarnings("ignore", module="stochtree")
    own, for_new = propensity(X, treated, share)
    model = BCFModel()
    model.sample(
        X, treated * 1.0, y, own, num_gfr=10, num_mcmc=400, general_params={"random_seed": 0}
    )

    def predict(new):
        draws = model.predict(new, np.ones(len(new)), for_new(new), terms="cate")
        return np.array([draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1)])

    return predict


def causalml_x_tuned(X, treated, y, share):
    """Each of its four regressions has its size of tree and number of rounds cross-validated."""
    from causalml.inference.meta import BaseXRegressor

    own, for_new = propensity(X, treated, share)
    model = BaseXRegressor(learner=CrossValidated()).fit(X=X, treatment=treated, y=y, p=own)
    return lambda new: model.predict(X=new, p=for_new(new)).ravel()


class CrossValidated(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        import lightgbm

        def trial(leaves):
            settings = {
                "num_leaves": leaves,
                "min_child_samples": 20,
                "learning_rate": 0.08,
                "verbose": -1,
            }
            stop = lightgbm.early_stopping(20, verbose=False)
            found = lightgbm.cv(
                settings, lightgbm.Dataset(X, y), 600, nfold=3, stratified=False, callbacks=[stop]
            )
            return found["valid l2-mean"][-1], len(found["valid l2-mean"]), settings

        _, rounds, settings = min(map(trial, (2, 4, 8, 31)), key=lambda found: found[0])
        self.model_ = lightgbm.train(settings, lightgbm.Dataset(X, y), rounds)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def econml_nonparam(X, treated, y, share):
    from econml.dml import NonParamDML

    model = NonParamDML(model_final=lightgbm(**REGULARISED), **_nuisances(share))
    return model.fit(y, treated, X=X).effect


PEERS = {
    causalml_x: "causalml",
    causalml_x_regularised: "causalml",
    causalml_x_tuned: "causalml",
    econml_forest: "econml",
    econml_nonparam: "econml",
    bcf: "stochtree",
}
"""Each with its library."""
