"""The report in each state that a program can be in."""

import os
import re
from pathlib import Path

import pytest

from support import browser, day
from uplift.report import markdown
from uplift.report.document import Table, Text
from uplift.report.page import render
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.report import document
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.target import target
from uplift_flows.steps.train import train
from uplift_flows.steps.void import void

MARKUP = "</svg><script>console.error(1)</script> $x^$ | [a](b)"
LONG = "春の新作ラテ一杯無料クーポン（アプリ会員さま限定・平日午後のみ）\u3000"
ARMS = [f"{LONG}甲", f"{LONG}乙", MARKUP]
NAMED = {"currency": "$", "outcome": {"name": "purchases"}}


class Page:
    """Every page is checked for sections that contradict its opening."""

    def __init__(self, shop, state):
        self.document = found = document(shop.context, "p")
        self.earned, self.next, self.attention = (part.text for part in found.opening)
        self.tone = found.opening[0].tone
        if "There is no current plan" in self.text("next"):
            assert "with a budget of" not in self.next
            assert "Who gets" not in self.text("who")
        elif budget := re.search(r"with a budget of \D?([\d,]+)", self.next):
            best = re.search(r"best budget is \D?([\d,]+)", self.text("next"))
            assert abs(int(best[1].replace(",", "")) - int(budget[1].replace(",", ""))) <= 1
        assert ("Do not run it" in self.next) == ("No budget is expected" in self.text("next"))
        if "is not counted" in self.earned:
            assert self.cell("money", "c", "Extra profit") == "not counted"
        assert self.tone != "good" or "−" not in self.cell("money", "c", "Extra profit")
        if folder := os.environ.get("UPLIFT_TEST_PAGES"):
            Path(folder, f"{state}.html").write_text(render(found))

    def parts(self, anchor, kind):
        section = next(each for each in self.document.sections if each.anchor == anchor)
        return [part for part in section.parts if isinstance(part, kind)]

    def text(self, anchor):
        return " ".join(f"{part.label}: {part.text}" for part in self.parts(anchor, Text))

    def cell(self, anchor, first, heading):
        [found] = [
            row[table.headings.index(heading)]
            for table in self.parts(anchor, Table)
            for row in table.rows
            if row[0] == first and heading in table.headings
        ]
        return found


def reviewed(shop, **options):
    shop.run(target, day(0), "c")
    shop.respond("c", **options)
    shop.run(review, day(16))


def test_a_gain_then_a_stale_plan_then_a_void(shop):
    def outcome(c, arm):
        return shop.rng.random(len(c)) < 0.3 + (arm == "coupon") * (
            0.35 * (c.a > 0) - 0.2 * (c.a < -0.7)
        )

    shop.open(5000, outcome=outcome).trained(**NAMED)
    reviewed(shop)
    shop.run(score)
    page, row = (
        Page(shop, "gain"),
        shop.sql("SELECT * FROM uplift.reviews JOIN uplift.impact USING (program)").iloc[0],
    )
    profit = f"${row.realized_profit:,.0f} (${row.profit_low:,.0f} to ${row.profit_high:,.0f})"
    assert (
        page.earned
        == f"'c' earned {profit}; it moved the rate of purchases up {100 * row.realized_lift:.2f} points."
    )
    assert page.next.startswith("Run the next campaign with a budget of $")
    assert (page.attention, page.tone) == ("Nothing needs attention.", "good")
    assert page.cell("money", "c", "Extra profit") == profit
    assert page.cell("money", "c", "Predicted profit") == f"${row.predicted_profit:,.0f}"
    assert page.cell("review", "c", "Predicted lift, points") == f"{100 * row.predicted_lift:+.2f}"
    for rule in shop.sql("SELECT * FROM uplift.rules").itertuples():
        assert page.cell("who", rule.description, "Lift of their best offer, points").startswith(
            f"{100 * rule.lift:+.2f}"
        )
    assert re.search(
        r"Helped most: a at least .* Harmed most: a under .* down .* Who gets 'coupon'.* a at least",
        page.text("who"),
    )
    shop.apply(**NAMED, arms={"coupon": {"cost": 2}})
    assert Page(shop, "stale").next.startswith("There is no current plan")
    shop.run(void, "c", "The coupon code was wrong.")
    assert Page(shop, "void").earned == "'c' is void, so what it earned or lost is not counted."


def test_a_loss_comes_before_the_lift_that_was_real(shop):
    shop.open(4000).trained(**NAMED, arms={"coupon": {"cost": 5, "minimum": 1500}})
    reviewed(shop)
    shop.apply(**NAMED, arms={"coupon": {"cost": 5}})
    shop.run(score)
    page = Page(shop, "loss")
    assert re.fullmatch(
        r"'c' lost \$[\d,]+ \(.*\); it moved .* up .*, but that was worth less than it cost.",
        page.earned,
    )
    assert (page.tone, page.next[:13]) == ("bad", "Do not run it")


def test_harm_is_warned_of_early_and_its_plan_is_not_offered_again(shop):
    shop.open(4000).trained(**NAMED)
    shop.outcome = lambda c, arm: shop.rng.random(len(c)) < 0.4 - 0.25 * (arm == "coupon")
    shop.run(target, day(0), "c")
    shop.respond("c")
    assert Page(shop, "overdue").attention.startswith(
        "The review of 'c' is overdue since 2025-03-17"
    )
    shop.run(review, day(5))
    early = Page(shop, "early harm")
    assert "seems to do harm" in early.attention
    assert early.next.startswith("Cancel 'c' if it is still going out")
    shop.run(cancel, "c")
    shop.run(review, day(6))
    assert Page(shop, "stopped").next == "Start no other campaign before the review of 'c'."
    shop.run(review, day(16))
    shop.run(score)
    page = Page(shop, "harm")
    assert re.fullmatch(
        r"'c' lost .*; it did harm, with the rate of purchases down .*", page.earned
    )
    assert page.next.startswith("Do not repeat the last plan")
    assert "seems to" not in page.attention


def test_no_effect_is_as_plain_as_a_success(shop):
    shop.open(outcome=lambda c, arm: shop.rng.random(len(c)) < 0.2).trained(
        **NAMED, arms={"coupon": {"minimum": 1000}}
    )
    reviewed(shop)
    shop.run(score)
    page = Page(shop, "no effect")
    assert re.fullmatch(
        r"'c' may have earned or lost: .*; no effect on purchases is shown.", page.earned
    )
    assert "unproven" in page.attention
    assert "No kind of customer is shown" in page.text("who")


def test_a_cold_start_an_invalid_campaign_and_a_draft(cold):
    page = Page(cold, "cold start")
    assert page.earned.startswith("No campaign has been reviewed yet")
    assert page.next.startswith("Run target for a first experiment")
    reviewed(cold, sender=lambda rows: ["coupon"] * len(rows))
    page = Page(cold, "invalid")
    assert page.earned == "'c' could not be measured, so what it earned or lost is not counted."
    assert "also contacted 100% of the holdout" in page.attention
    cold.apply(history=None, campaign={"approval": True})
    cold.run(target, campaign="spring")
    assert Page(cold, "draft").next.startswith(
        "Approve or cancel the draft 'spring', which would contact 300"
    )


def test_churn_is_said_to_fall(shop):
    shop.open(
        4000,
        outcome=lambda c, arm: shop.rng.random(len(c)) < 0.5 - 0.3 * (arm == "coupon") * (c.a > 0),
    )
    shop.trained(currency="EUR", outcome={"name": "cancellations", "avoid": True})
    reviewed(shop)
    assert re.fullmatch(
        r"'c' earned [\d,]+ EUR .* the rate of cancellations down .*", Page(shop, "churn").earned
    )


def test_each_of_several_arms_has_its_sentence_and_stays_text_in_a_browser(shop, tmp_path):
    def outcome(c, arm):
        lift = 0.4 * (c.a > 0) * (arm == ARMS[0]) + 0.3 * (c.mens == 1) * (arm == MARKUP)
        return shop.rng.random(len(c)) < 0.2 + lift

    shop.open(6000)
    shop.customers["mens"] = shop.customers.id % 2
    shop.write("customers", people := shop.customers)
    arm, shop.outcome = shop.rng.choice(["なし", *ARMS], 6000), outcome
    shop.write("tests", people.assign(arm=arm, y=outcome(people, arm)))
    arms = {arm: {"cost": 500} for arm in ARMS}
    shop.trained(
        control="なし", features=["a", "mens"], arms=arms, currency="¥", outcome={"value": 5000}
    )
    reviewed(shop)
    shop.run(train)
    shop.run(score)
    page = Page(shop, "several arms")
    assert all(f"Who gets '{arm}'" in page.text("who") for arm in ARMS)
    assert any("mens is yes" in row[0] for row in page.parts("who", Table)[0].rows)
    (path := tmp_path / "report.html").write_text(html := render(page.document))
    assert not re.search(
        r"<script|\\u3000|\de\+0", html + markdown.of_document(page.document).split("data:")[0]
    )
    with browser() as chromium:
        for width in (1200, 360):
            tab, noise = chromium.new_page(viewport={"width": width, "height": 800}), []
            tab.on("console", lambda message, noise=noise: noise.append(message.text))
            tab.on("request", lambda request, noise=noise: noise.append(request.url))
            tab.goto(path.as_uri())
            assert noise == [path.as_uri()]
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.locator("[role=img][aria-label]").count() == tab.locator("svg").count() > 8
            drawn = " ".join(tab.locator("svg text").all_text_contents())
            assert all(text in drawn for text in ("</svg><script>", "甲", "乙"))


def test_the_budget_curve_is_what_target_then_predicts(shop):
    shop.open(20_000).trained(campaign={"budget": 9000, "holdout": "auto"})
    curve = score(shop.context, "p").preview.curve
    for index, point in enumerate(curve[curve.budget > 0].head(5).itertuples()):
        made = target(shop.context, "p", campaign=str(index), budget=point.budget).campaign
        print(f"at {point.budget:,.0f}: {made.predicted_profit / point.profit:.4f}")
        assert made.predicted_profit == pytest.approx(point.profit, rel=0.02)
        if index < 4:
            shop.run(cancel, str(index), unsent=True)
    assert "frees its customers" in " ".join(shop.run(score).lines)
