import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import uplift
from support import experiment
from uplift import SLearner, TLearner, UpliftError, UpliftModel, XLearner

LEARNERS = [SLearner, TLearner, XLearner, UpliftModel]


def messy(n=2000):
    X, arm, y, _ = experiment(n)
    rng = np.random.default_rng(5)
    X = X.assign(
        b=X.b.where(rng.random(n) > 0.2),
        shop=rng.choice(["a", "b", "c", None], n),
        joined=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 900, n), unit="D"),
        flag=pd.array(rng.choice([True, False, None], n), "boolean"),
        wild=rng.choice([1, 2, np.inf, -np.inf], n),
        constant=1,
        empty=None,
    )
    return X, arm, y


@pytest.fixture(scope="module")
def model():
    fitted = UpliftModel("none").fit(*messy(6000), propensity=0.5)
    assert fitted.predict(messy(500)[0])["email"].std() > 0.03  # Or any two scorings would agree.
    return fitted


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_learner_recovers_a_known_effect_under_confounding(learner):
    X, arm, y, truth = experiment(12_000, share=lambda X: expit(X.b))
    fitted = clone(learner(control="none")).fit(X, arm, y)
    # The S-learner is known to shrink differences between customers.
    limit = 0.85 if learner is SLearner else 0.6
    assert np.sqrt(np.mean((fitted.predict(X)["email"] - truth) ** 2)) < limit * truth.std()


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_uneven_split_with_no_effect_gives_no_uplift(learner):
    X, arm, y, _ = experiment(10_000, share=0.9, effect=lambda X: 0)
    standard_error = y.std() / np.sqrt(1000)
    assert abs(learner("none").fit(X, arm, y).predict(X)["email"].mean()) < 3 * standard_error


@pytest.mark.parametrize("learner", [SLearner, TLearner, XLearner])
def test_a_classifier_as_base_model_gives_differences_of_probabilities(learner):
    X, arm, y, _ = experiment(30_000, effect=lambda X: 0.01, base=lambda X: 0.02)
    predicted = learner("none", LogisticRegression()).fit(X, arm, y).predict(X)["email"]
    assert predicted.mean() == pytest.approx(0.01, abs=0.005)


def test_every_base_model_of_the_x_learner_can_be_replaced():
    X, arm, y = messy()
    own = XLearner("none", LinearRegression(), LinearRegression(), LogisticRegression(max_iter=999))
    X = X.drop(columns="joined")
    assert np.corrcoef(own.fit(X, arm, y).predict(X)["email"], X.a)[0, 1] > 0.6
    assert own.set_params(outcome_model__fit_intercept=False).outcome_model.fit_intercept is False


def test_an_effect_of_two_features_that_do_nothing_alone_is_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20_000, 30)))
    X["region"] = rng.choice(["north", "south"], len(X))
    effect = 0.15 * X[17] * np.where(X.region == "north", 1, -1)
    arm = rng.integers(0, 2, len(X))
    y = X[0] + (arm - 0.5) * effect + rng.normal(size=len(X))
    found = uplift.UpliftModel(0).fit(X, arm, y, "randomized").predict(X)[1]
    assert np.mean((found - effect) ** 2) < 0.2 * effect.var()


def test_the_sign_follows_control_and_not_the_alphabet():
    X, arm, y, _ = experiment(3000)
    arm = np.where(arm == "email", "email", "holdout")
    assert UpliftModel("holdout").fit(X, arm, y).predict(X)["email"].mean() > 0.05
    assert UpliftModel("email").fit(X, arm, y).predict(X)["holdout"].mean() < -0.05


def test_an_unknown_control_lists_the_labels_found():
    X, arm, y, _ = experiment(100)
    with pytest.raises(UpliftError, match="'email', 'none'"):
        UpliftModel("control").fit(X, arm, y)


def test_nulls_and_new_categories_are_scored_the_same_in_any_batch(model):
    X = messy(300)[0]
    X.loc[:20, "a"], X.loc[10:30, "shop"] = np.nan, "never seen"
    whole = model.predict(X)
    assert np.isfinite(whole.to_numpy()).all()
    for part in (
        X[X.shop == "a"],
        X.iloc[[3]],
        X[X.shop.isna()].assign(shop=None),
        X.iloc[::-1, ::-1],
    ):
        assert model.predict(part).equals(whole.loc[part.index])


def test_names_in_japanese_or_with_symbols_work_unchanged():
    X, arm, y, _ = experiment(1500)
    plain = UpliftModel("none").fit(X, arm, y).predict(X)
    assert plain["email"].std() > 0.03
    X.columns = ["来店 [回]", "$x < 3", 'a "b"']
    odd = UpliftModel("なし").fit(X, np.where(arm == "none", "なし", "<割引> $5"), y).predict(X)
    assert np.array_equal(odd["<割引> $5"], plain["email"])


def test_a_gappy_shuffled_index_gives_the_result_of_arrays_and_must_agree():
    X, arm, y, _ = experiment(1500)
    expected = UpliftModel("none").fit(X.to_numpy(), arm, y).predict(X.to_numpy())["email"]
    assert expected.std() > 0.03
    frame = X.assign(arm=arm, y=y).set_axis(3 * X.index).sample(frac=1, random_state=0)
    found = UpliftModel("none").fit(frame[X.columns], frame.arm, frame.y).predict(frame)["email"]
    assert np.array_equal(found.sort_index(), expected)
    with pytest.raises(UpliftError, match="indexes of X and y disagree"):
        UpliftModel("none").fit(frame[X.columns], frame.arm, frame.y.sort_index())


def test_a_saved_model_scores_the_same_in_a_new_process_on_one_core(model, tmp_path):
    X = messy(500)[0]
    X.to_parquet(tmp_path / "X")
    (tmp_path / "model").write_bytes(model.to_bytes())
    script = (
        "import sys, pandas as pd, uplift\n"
        "model = uplift.UpliftModel.from_bytes(open('model', 'rb').read())\n"
        "model.predict(pd.read_parquet('X')).to_parquet('out')\n"
        "assert not {'prefect', 'sqlalchemy'} & set(sys.modules)"
    )
    env = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)
    assert pd.read_parquet(tmp_path / "out").equals(model.predict(X))


def test_bytes_that_are_no_model_are_refused():
    with pytest.raises(UpliftError, match="not something that uplift stored"):
        UpliftModel.from_bytes(b"\x80\x04K\x01.")


def test_the_report_keeps_the_x_learner_among_the_candidates(model):
    assert {"x", "r", "terms", "constant"} <= {s.candidate for s in model.evidence_.standings}


def test_the_true_driver_is_the_main_reason(model):
    assert model.evidence_.drivers[0].feature == "a"
    X = messy(400)[0]
    reasons = model.reasons(X[X.a > 1])
    assert (reasons.reason_1 == "a").mean() > 0.9
    assert reasons.effect_1.mean() > 0


@pytest.mark.parametrize("share", [0, 1])
def test_a_segment_that_had_only_one_arm_is_named_with_its_share(share):
    X, arm, y, _ = experiment(8000, share=lambda X: np.where(X.c > 0.84, share, 0.5))
    found = UpliftModel("none").fit(X, arm, y).evidence_.arms[0]
    assert found.share_without_overlap == pytest.approx(0.2, abs=0.04)
    assert "Poor overlap" in found.warning
    assert "'c'" in found.warning


def test_rows_that_were_certain_of_their_arm_are_counted_and_left_out():
    X, arm, y, _ = experiment(4000, share=lambda X: np.where(X.c > 0, 1, 0.5))
    y = np.where(X.c > 0, X.b > -1, y)
    found = UpliftModel("none").fit(X, arm, y, np.where(X.c > 0, 1, 0.5)).evidence_.arms[0]
    assert found.n_without_overlap == (X.c > 0).sum()
    assert abs(found.doubly_robust.estimate - 0.1) < 3 * found.doubly_robust.se


def test_the_chance_of_treatment_is_not_taken_for_that_of_the_own_arm():
    X, arm, y, _ = experiment(4000, share=lambda X: expit(X.b - 1))
    with pytest.raises(UpliftError, match="1 - p in the control rows"):
        uplift.evaluate(X.a, arm, y, "none", expit(X.b - 1))


def test_a_false_claim_of_randomization_is_named(model):
    X, arm, y, _ = experiment(3000, share=lambda X: expit(X.b))
    assert "'b' predicts" in UpliftModel("none").fit(X, arm, y, "randomized").evidence_.warnings[0]
    assert model.evidence_.arms[0].imbalance is None


def test_weighting_restores_balance():
    X, arm, y, _ = experiment(8000, share=lambda X: expit(X.b))
    balance = UpliftModel("none").fit(X, arm, y).evidence_.arms[0].balance[1]
    assert balance.before > 0.6
    assert balance.after < 0.1


def test_noise_is_seldom_proven_even_with_repeated_customers():
    proven = 0
    for seed in range(20):
        X, arm, y, _ = experiment(400, seed, effect=lambda X: 0, base=lambda X: 0.5)
        rows = np.repeat(np.arange(400), 3)
        fitted = UpliftModel("none").fit(X.to_numpy()[rows], arm[rows], y[rows], 0.5, groups=rows)
        proven += fitted.evidence_.proven
    assert proven <= 2
    assert fitted.evidence_.proven or "unproven" in fitted.evidence_.warnings[0]


def test_outcomes_of_held_out_rows_cannot_move_their_scores(monkeypatch):
    from uplift.evaluation.rows import EvaluationRows

    judged, judge = [], EvaluationRows.judge

    def watch(self, score, chosen):
        judged.append((self.observed.y, score))
        return judge(self, score, chosen)

    monkeypatch.setattr(EvaluationRows, "judge", watch)
    X, arm, y, _ = experiment(3000)
    y = y + np.arange(3000) * 1e-6
    UpliftModel("none").fit(X, arm, y, 0.5)
    held_out = np.isin(y, judged[0][0])
    UpliftModel("none").fit(X, arm, np.where(held_out, 1 - y, y), 0.5)
    assert held_out.sum() == 1000
    assert judged[0][1].std() > 0.01
    assert np.array_equal(judged[0][1], judged[1][1])


@pytest.mark.parametrize("what", ["outcome", "arm"])
def test_a_feature_that_records_the_outcome_or_arm_is_refused_by_name(what):
    X, arm, y, _ = experiment(2000, base=lambda X: 0.02, effect=lambda X: 0.01)
    X["later"] = y * np.exp(X.c) if what == "outcome" else np.where(arm == "email", "E1", None)
    with pytest.raises(UpliftError, match=f"'later': it gives away the {what}"):
        UpliftModel("none").fit(X, arm, y)


def test_a_logged_policy_that_leans_on_one_feature_is_no_leak():
    X, arm, y, _ = experiment(4000, share=lambda X: np.where(X.a > 0, 0.99, 0.01))
    e = np.where(X.a > 0, 0.99, 0.01)
    assert UpliftModel("none").fit(X, arm, y, np.where(arm == "email", e, 1 - e)).arms_ == ["email"]


@pytest.mark.parametrize("learner", [XLearner, UpliftModel])
def test_pooled_tests_with_other_splits_and_base_rates_bias_nothing(learner):
    parts = [
        experiment(8000, 1, share=0.9, effect=lambda X: 0.1, base=lambda X: 0.35),
        experiment(8000, 2, share=0.2, effect=lambda X: 0.1, base=lambda X: 0.10),
    ]
    X = pd.concat([part[0] for part in parts], ignore_index=True)
    arm, y = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
    fitted = learner("none").fit(X, arm, y, "randomized", experiment=np.repeat([1, 2], 8000))
    assert fitted.predict(X)["email"].mean() == pytest.approx(0.1, abs=0.03)


def test_the_best_of_five_equal_arms_is_not_flattered():
    excess = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, arm = rng.normal(size=(9000, 4)), rng.integers(0, 6, 9000)
        y = rng.random(9000) < 0.2 + 0.02 * (arm > 0)
        predicted = UpliftModel(0).fit(X, arm, y, 1 / 6).predict(X)
        excess.append(predicted.max(axis=1).mean() - (y[arm > 0].mean() - y[arm == 0].mean()))
    assert -0.008 < np.mean(excess) < 0.006  # Picking the best raw arm mean alone gives 0.012.


def test_several_arms_with_logged_propensities_each_get_their_own_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    chances = np.where(X[:, :1] > 0, [0.6, 0.2, 0.2], [0.2, 0.3, 0.5])
    arm = (rng.random(9000)[:, None] > chances.cumsum(axis=1)).sum(axis=1)
    truth = np.c_[np.zeros(9000), X[:, 1], -np.ones(9000)]
    y = 2 * X[:, 0] + truth[np.arange(9000), arm] + rng.normal(size=9000)
    predicted = uplift.UpliftModel(0).fit(X, arm, y, chances[np.arange(9000), arm]).predict(X)
    assert np.sqrt(np.mean((predicted.to_numpy() - truth[:, 1:]) ** 2)) < 0.1


@pytest.mark.parametrize("outcome", [0.0, 1.0, 7.5])
def test_an_outcome_that_never_varies_gives_no_uplift(outcome):
    X, arm, _, _ = experiment(300)
    fitted = UpliftModel("none").fit(X, arm, np.full(300, outcome))
    assert np.abs(fitted.predict(X).to_numpy()).max() < 0.01
    assert not fitted.evidence_.proven


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [None] * 100}, "outcome is NULL"),
        ({"y": ["a"] * 100}, "must be numbers"),
        ({"y": [1] * 99}, "one entry per row"),
        ({"arm": ["none"] * 100}, "2 to 32 arms"),
        ({"arm": ["none"] * 97 + ["x"] * 3}, "'x' has 3"),
        ({"propensity": 0.0}, "above 0"),
        ({"X": pd.DataFrame({"tags": [[1]] * 100})}, "'tags' has the type"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    X, arm, y, _ = experiment(100)
    with pytest.raises(UpliftError, match=message):
        UpliftModel("none").fit(**{"X": X, "arm": arm, "y": y} | change)


def test_any_frame_is_read_by_name_and_an_array_needs_the_same_width():
    X, arm, y, _ = experiment(2000)
    model = TLearner("none").fit(pa.record_batch(X), arm, y)
    assert model.predict(pa.record_batch(X[["c", "a", "b"]])).equals(model.predict(X))
    narrow = TLearner("none").fit(X.to_numpy()[:, :2], arm, y)
    with pytest.raises(UpliftError, match="takes 2 features, not 3"):
        narrow.predict(X.to_numpy())


def test_rows_that_a_cap_left_no_chance_are_poor_overlap_only_without_a_whole_test():
    def share(X):
        return 0.5 * (X.c > 0)

    X, arm, y, _ = experiment(3000, share=share)
    capped = pd.DataFrame({"none": 1 - share(X), "email": share(X)})
    assert "Poor overlap" in UpliftModel("none").fit(X, arm, y, capped).evidence_.arms[0].warning
    test = experiment(1500, 1)
    both = UpliftModel("none").fit(
        pd.concat([X, test[0]], ignore_index=True),
        np.append(arm, test[1]),
        np.append(y, test[2]),
        pd.concat([capped, 0.5 + 0 * capped[:1500]], ignore_index=True),
        experiment=np.repeat([2, 1], [3000, 1500]),
    )
    assert both.evidence_.arms[0].warning is None
