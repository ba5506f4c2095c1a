from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from support import experiment
from uplift import UpliftModel
from uplift.learn.contest import contest
from uplift.learn.effects.forgetting import recency
from uplift.learn.estimators import BareModel
from uplift.learn.retraining import Batch, fit_batches


def batch(n, seed, effect):
    X, arm, y, _ = experiment(n, seed, effect=effect)
    key, arm = np.arange(n) + seed * n, (arm == "email").astype(np.intp)
    logged = np.full((n, 2), 0.5)
    return Batch(pa.table(X), key, key, ["none", "email"], arm, 1.0 * y, logged, 0 * arm)


@pytest.mark.parametrize("stale", [True, False])
def test_a_contest_on_a_sample_passes_a_better_model_and_not_a_worse_one(stale):
    def then(X):
        return 0.2 * (X.a < 0)

    def now(X):
        return 0.2 * (X.a > 0)

    live = UpliftModel("none").fit(*experiment(30_000, effect=then if stale else now)[:3], 0.5)
    batches = [batch(150_000, 1, then), batch(40_000 if stale else 3000, 2, now)]
    found = contest(UpliftModel("none"), live, batches, [0])
    assert found.passed == stale


def test_a_rare_arm_is_learned_against_a_sample_of_the_many_controls():
    def share(X):
        return np.where(X.c > 1, 0.5, 0.01)

    X, arm, y, truth = experiment(220_000, share=share)
    chance = np.where(arm == "email", share(X), 1 - share(X))
    predicted = BareModel("none").fit(X, arm, y, chance).predict(X)["email"]
    rare = X.c <= 1
    assert np.sqrt(np.mean((predicted - truth)[rare] ** 2)) < 0.3 * truth.std()


@pytest.mark.parametrize("step", [0, 0.25])
def test_old_campaigns_are_forgotten_only_if_effects_drift(step, monkeypatch):
    def effect(era):
        return lambda X: 0.25 * np.exp(-((X.a + 1 - step * era) ** 2))

    def spy(*arguments):
        weights.append(recency(*arguments))
        return weights[-1]

    weights = []
    monkeypatch.setattr("uplift.learn.effects.candidates.recency", spy)
    model = fit_batches(BareModel("none"), [batch(14_000, era, effect(era)) for era in range(7)])
    X, _, _, truth = experiment(5000, 9, effect=effect(6))
    # With the drift and no forgetting, the error is about the truth's whole spread.
    assert np.sqrt(np.mean((model.predict(X)["email"] - truth) ** 2)) < 0.6 * truth.std()
    assert (weights[0].min() < 0.5) == bool(step)


def test_forgetting_keeps_what_only_old_rows_know():
    """After a first test, only those with a < 0.5 are treated; among them, effects move."""

    def effect(era):
        return lambda X: 0.25 * np.exp(-4 * (X.a + 1.5 - 0.3 * era) ** 2) + 0.1 * (X.a < 0.5)

    def campaign(era):
        whole = batch(30_000, era, effect(era))
        treated = whole.arm == whole.labels.index("email")
        others = (whole.features["a"].to_numpy() >= 0.5) & (era > 0)
        only_control = np.array(whole.labels) == "none"
        logged = np.where(others[:, None], only_control, whole.logged)
        return replace(whole, logged=logged).where(~(others & treated))

    model = fit_batches(BareModel("none"), [campaign(era) for era in range(6)])
    X = experiment(5000, 9)[0]
    assert abs(model.predict(X)["email"][X.a > 0.6].mean()) < 0.03
