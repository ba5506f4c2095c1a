"""The estimator among scikit-learn's tools, other frames and a notebook."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uplift
from support import experiment
from uplift import TLearner, UpliftError, UpliftModel


@pytest.fixture(scope="module")
def data():
    X, arm, y, truth = experiment(6000)
    return X, pd.DataFrame({"arm": arm, "y": y, "propensity": 0.5}), truth


@pytest.fixture(scope="module")
def model(data):
    return UpliftModel("none", random_state=np.random.RandomState(0)).fit(*data[:2])


def test_a_search_over_a_pipeline_picks_the_truly_better_learner(data):
    pipeline = make_pipeline(StandardScaler(), TLearner("none"))
    rivals = {"tlearner__outcome_model": [DummyRegressor(), LinearRegression()]}
    search = GridSearchCV(pipeline, rivals, cv=3, error_score="raise").fit(*data[:2])
    assert search.best_index_ == 1
    assert search.predict(data[0])["email"].corr(data[0].a) > 0.9


@pytest.mark.parametrize("columns", [["arm", "y", "propensity"], ["arm", "y"]])
def test_the_score_is_the_squared_error_saved(data, columns):
    X, target, truth = data
    learner = TLearner("none", LinearRegression())
    predicted = cross_val_predict(learner, X, target[columns], cv=2)[:, 0]
    saved = np.mean(truth**2 - (predicted - truth) ** 2)
    assert cross_val_score(learner, X, target[columns], cv=2).mean() == pytest.approx(
        saved, abs=0.006
    )
    assert saved > 0.012


def test_permutation_importance_finds_what_moves_the_effect(data, model):
    found = permutation_importance(model, *data[:2], n_repeats=2, random_state=0).importances_mean
    assert found[0] > 3 * max(found[1:])
    assert model.n_features_in_ == 3


def test_intervals_cover_most_customers_and_widen_with_the_level(data, model):
    X, _, truth = data
    (low, high), narrow = model.predict_interval(X), model.predict_interval(X, 0.5)
    assert ((low.email < truth) & (truth < high.email)).mean() > 0.88
    assert (high - low).email.mean() < 0.25
    assert low.email[X.a > 0.5].mean() > 0.05
    assert ((narrow[1] - narrow[0]) / (high - low)).email.to_numpy() == pytest.approx(
        0.344, abs=0.001
    )
    assert UpliftModel.from_bytes(model.to_bytes()).predict_interval(X)[0].equals(low)


def test_polars_gives_the_result_of_pandas_in_any_column_order(data):
    X, target = (
        data[0][:1500].assign(kind=pd.Categorical(np.where(data[0].c[:1500] > 0, "u", "v"))),
        data[1][:1500],
    )
    fitted = TLearner("none").fit(pl.from_pandas(X), pl.from_pandas(target))
    shuffled = pl.from_pandas(X[["kind", "c", "a", "b"]]).with_columns(tags=pl.lit([1]))
    assert fitted.predict(shuffled).equals(TLearner("none").fit(X, target).predict(X))


def test_bins_sparse_columns_and_a_frame_of_one_column_work(data, model):
    X, target = data[0][:3000], data[1][:3000]
    bins = pd.DataFrame({"band": pd.cut(X.a, [-9, 0, 9])})
    dummies = pd.get_dummies(bins, sparse=True)
    for features in (bins, dummies, sparse.csr_array(dummies.to_numpy(float))):
        found = TLearner("none").fit(features, target.arm, target[["y"]], 0.5).predict(features)
        assert found.email.corr(X.a) > 0.7
    assert model.reasons(X.to_numpy()[:50]).equals(model.reasons(X[:50]))
    with pytest.raises(UpliftError, match="columns 'arm', 'y'"):
        TLearner("none").fit(X, target.y)


def test_results_show_themselves_as_a_table_and_a_plot(data, model):
    X, target, _ = data
    found = uplift.evaluate(X.a, target.arm, target.y, "none")
    assert f"<td>{found.qini.estimate:,.4g}</td>" in found._repr_html_()
    assert "<svg" in model.evidence_._repr_html_()


def test_strong_rough_effects_are_found_in_a_few_thousand_confounded_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(3000, 15)), rng.random((3000, 15)) < 0.4]
    base = 3 * (X[:, 0] > 0.5) * X[:, 15] + 2 * X[:, 1] * X[:, 2]
    effect = 3 * (X[:, 3] > 0) * (1 - X[:, 16]) - 2 * (X[:, 4] < -0.6)
    arm = 1 * (rng.random(3000) < 1 / (1 + np.exp(-base / 3)))
    found = UpliftModel(0).fit(X, arm, base + arm * effect + rng.normal(size=3000)).predict(X)[1]
    assert np.mean((found - effect) ** 2) < 0.03 * effect.var()
