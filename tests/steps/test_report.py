import re

import numpy as np
import pytest

from support import browser, day
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.report import report
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target

MARKUP = "</svg><script>console.error(1)</script> $x^$"
ARMS = [
    "春の新作ラテ一杯無料クーポン（アプリ会員さま限定・平日午後のみ）",
    "ポイント二倍",
    "送料無料",
    MARKUP,
]


def page(shop, tmp_path):
    shop.run(report, path := tmp_path / "report.html")
    return path, path.read_text()


def reviewed(shop):
    shop.run(target, day(0), "c")
    shop.respond("c")
    shop.run(review, day(16))
    shop.run(score)


def test_figures_equal_the_views_and_labels_stay_text_in_a_browser(shop, tmp_path):
    def outcome(c, arm):
        lift = 0.4 * (c.a > 0) * (arm == ARMS[0]) + 0.3 * (c.region == "north") * (arm == MARKUP)
        return shop.rng.random(len(c)) < 0.2 + lift

    shop.open(6000, ["なし", *ARMS], outcome)
    shop.trained(control="なし", arms={arm: {"cost": 0.5} for arm in ARMS})
    reviewed(shop)
    path, html = page(shop, tmp_path)
    row, impact = (
        shop.sql("SELECT * FROM uplift.reviews").iloc[0],
        shop.sql("SELECT * FROM uplift.impact").iloc[0],
    )
    lifts = [row.predicted_lift, row.realized_lift, row.lift_low, row.lift_high]
    lifts += shop.sql("SELECT lift FROM uplift.rules").lift.tolist()
    figures = [f"{100 * lift:+.2f}" for lift in lifts] + [f"{row.slope:.2f}"]
    figures += [
        f"{value:,.0f}" for value in (row.realized_profit, impact.profit_low, impact.profit_high)
    ]
    assert all(figure in html for figure in figures)
    assert not re.search("<script", html)

    with browser() as chromium:
        for width in (1200, 390):
            tab, noise = chromium.new_page(viewport={"width": width, "height": 800}), []
            tab.on("console", lambda message, noise=noise: noise.append(message.text))
            tab.on("request", lambda request, noise=noise: noise.append(request.url))
            tab.goto(path.as_uri())
            tab.screenshot(path=tmp_path / f"{width}.png", full_page=True)
            assert noise == [path.as_uri()]
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            drawn = " ".join(tab.locator("svg text").all_text_contents())
            assert MARKUP in drawn
            assert "春の新作ラテ" in drawn


def test_no_effect_is_as_plain_as_a_success(shop, tmp_path):
    shop.open(outcome=lambda c, arm: shop.rng.random(len(c)) < 0.2).trained(arms={"coupon": {}})
    reviewed(shop)
    html = page(shop, tmp_path)[1]
    assert '<span class="tag inconclusive">inconclusive</span>' in html
    assert '<span class="tag inconclusive">unproven</span>' in html


@pytest.mark.parametrize("experiment", [False, True])
def test_an_empty_section_says_what_will_fill_it(shop, tmp_path, experiment):
    shop.open(300).apply(history=None)
    if experiment:
        shop.run(target, day(0), "c")
        assert np.any(shop.respond("c").y)
        shop.run(review, day(16))
    html = page(shop, tmp_path)[1]
    assert ("<code>uplift review</code>" in html) != experiment
    assert "<code>uplift train</code>" in html
    assert "<code>uplift score</code>" in html


def test_the_budget_curve_is_what_target_then_predicts(shop):
    shop.open(20_000).trained(campaign={"budget": 9000})
    curve = score(shop.context, "p").preview.curve
    for index, point in enumerate(curve[curve.budget > 0].head(5).itertuples()):
        made = target(shop.context, "p", campaign=str(index), budget=point.budget).campaign
        assert made.predicted_profit == pytest.approx(point.profit, rel=0.02)
        shop.run(cancel, str(index), unsent=True)
