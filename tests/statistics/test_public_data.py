import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import uplift


def test_the_textbook_two_model_example_is_reproduced(public_data):
    data = pd.read_csv(public_data / "hillstrom.csv").query("segment != 'No E-Mail'")
    columns = ["recency", "history", "mens", "womens", "newbie", "zip_code", "channel"]
    X = pd.get_dummies(data[columns], drop_first=True)
    train, test = train_test_split(data.index, test_size=0.5, random_state=42)
    model = uplift.TLearner("Womens E-Mail", LogisticRegression(C=0.01, solver="liblinear"))
    model.fit(X.loc[train], data.segment[train], data.visit[train])
    ratio = model.predict_ratio(X.loc[test])
    result = uplift.evaluate(ratio, data.segment[test], data.visit[test], "Womens E-Mail")
    assert (result.deciles.lift > 0).tolist() == [True] * 6 + [False] * 4
    assert (result.best.rank, result.n) == (11_852, 21_347)
    assert result.best.lift.estimate == pytest.approx(354.7, abs=0.05)
    assert result.curve.lift.iloc[-1] == pytest.approx(291.6, abs=0.05)


def test_survey_controls_are_named_as_poor_overlap(public_data):
    from uplift.report.sentences import average_effect

    treated = pd.read_csv(public_data / "lalonde" / "nsw_dw.csv").query("treat == 1")
    survey = pd.read_csv(public_data / "lalonde" / "cps_controls.csv")
    data = pd.concat([treated, survey], ignore_index=True)
    model = uplift.UpliftModel(0).fit(data.loc[:, "age":"re75"], data.treat, data.re78)
    found = model.evidence_.arms[0]
    assert found.naive.estimate == pytest.approx(-8498, abs=1)
    assert "Poor overlap" in found.warning
    assert found.doubly_robust.low > found.naive.high
    assert "among comparable customers" in average_effect(found, binary=False)
