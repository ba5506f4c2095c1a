"""Several programs over the same customers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uplift.campaign.eligibility import Reason
from uplift.errors import UpliftError
from uplift.program.portfolio import Portfolio
from uplift_db.store import retention
from uplift_flows.orchestration.schedules import ticks
from uplift_flows.portfolio.ledger import Ledger
from uplift_flows.steps.apply_portfolio import apply_portfolio
from uplift_flows.steps.approve import approve
from uplift_flows.steps.cancel import cancel
from uplift_flows.steps.explain import explain
from uplift_flows.steps.report import report
from uplift_flows.steps.review import review
from uplift_flows.steps.score import score
from uplift_flows.steps.status import status
from uplift_flows.steps.target import target
from uplift_flows.steps.together import cycle_together, review_together
from uplift_flows.steps.train import train

ONE_A_WEEK = [{"contacts": 1, "days": 7}]
MOST = "SELECT coalesce(max(n), 0) FROM (SELECT count(*) AS n FROM uplift.contacts {} GROUP BY customer_id) c"


def members(shop, n=3000, trained=True, **changes):
    """p and q want the same customers, and are worth as much to q as its `value` says."""
    shop.open(n)
    for name, channel in {"p": "email", "q": "sms"}.items():
        own = {"arms": {"coupon": {"cost": 1, "channel": channel}}} | changes.get(name, {})
        own["delivery"] = {"source": f"SELECT * FROM sends WHERE arm = '{name}'"}
        shop.apply(name=name, **({} if trained else {"history": None}), **own)
        if trained:
            train(shop.context, name)
    return shop.context


def portfolio(shop, **settings):
    document = {"portfolio": "crm", "programs": ["p", "q"]} | settings
    return apply_portfolio(shop.context, Portfolio.model_validate(document)).summary()


def contacts(shop):
    return shop.sql("SELECT * FROM uplift.contacts")


def test_a_slot_goes_to_the_program_that_earns_most_and_its_holdout_keeps_it(shop):
    context = members(shop, q={"outcome": {"value": 30}})
    portfolio(shop, caps=ONE_A_WEEK)
    target(context, "crm", campaign="c")
    rows = shop.assigned("c")
    assert shop.one(MOST.format("")) == 1
    wanted = rows[(rows.recommended_arm == "coupon") & (rows.a > 0.3)]
    assert (wanted.program == "q").mean() > 0.95
    holdout = set(wanted[wanted.arm == "none"].customer_id)
    assert len(holdout) > 200
    assert not holdout & set(contacts(shop).customer_id)
    lost = rows[(rows.program == "p") & rows.customer_id.isin(holdout)]
    assert (lost.probability == 1).all()
    assert explain(context, "p", lost.nlargest(1, "uplift").customer_id.item()).because[0] == "cap"
    assert explain(context, "q", min(holdout)).because[0] == "holdout"
    assert "already exists" in target(context, "crm", campaign="c").summary().lines[0]


def test_a_holdout_and_its_treated_get_the_same_other_contacts(shop):
    context = members(shop, 6000)
    shop.apply(name="r")
    train(context, "r")
    portfolio(shop, programs=["p", "q", "r"], caps=[{"contacts": 2, "days": 7}])
    for name in "pqr":
        target(context, name, campaign="c")
    rows, sent = shop.assigned("c"), contacts(shop)
    assert shop.one(MOST.format("")) == 2
    own = rows[(rows.program == "p") & (rows.recommended_arm == "coupon")]
    others = own.customer_id.map(sent[sent.program != "p"].customer_id.value_counts()).fillna(0)
    assert others.mean() > 0.5
    assert stats.ttest_ind(others[own.arm == "none"], others[own.arm == "coupon"]).pvalue > 0.001


def test_racing_members_keep_a_cap_a_budget_and_the_holdout(shop):
    context = members(shop, trained=False)
    limits = {"caps": ONE_A_WEEK, "budget": {"amount": 900, "per": "week"}}
    portfolio(shop, **limits, holdout={"share": 0.2})
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: target(context, name, campaign=name), ["p", "crm", "q"]))
    assert shop.one(MOST.format("")) == 1
    assert 400 < shop.one("SELECT sum(planned_cost) FROM uplift.spend") <= 900
    listed = set(shop.sql("SELECT customer_id FROM uplift.assignments").customer_id)
    absent = set(shop.customers.id.astype(str)) - listed
    assert len(absent) == pytest.approx(600, abs=80)
    assert explain(context, "p", min(absent)).summary().data["because"] == "global_holdout"
    assert explain(context, "p", "nobody").summary().data["because"] == "not_in_audience"


def test_a_cap_by_channel_leaves_other_channels_alone(shop):
    context = members(shop, trained=False, q={"outcome": {"window_days": 1}})
    portfolio(shop, caps=[{"contacts": 1, "days": 7, "channel": "sms"}])
    target(context, "crm", campaign="first")
    shop.pass_days(2)
    assert "3,000 at a contact cap" in target(context, "q", campaign="next").summary().warnings[0]
    assert shop.one(MOST.format("WHERE channel = 'sms'")) == 1
    assert shop.one(MOST.format("")) == 2


def test_a_late_approval_cannot_pass_a_cap(shop):
    context = members(shop, trained=False, p={"campaign": {"approval": True}})
    portfolio(shop, caps=ONE_A_WEEK)
    target(context, "p", campaign="draft")
    shop.pass_days(8)
    target(context, "q", campaign="c")
    with pytest.raises(UpliftError, match="past the cap of 1 contact in 7 days"):
        approve(context, "p", "draft")
    cancel(context, "q", "c", unsent=True)
    approve(context, "p", "draft")
    assert shop.to_send()


def test_a_new_holdout_is_taken_off_open_lists_and_drafts(shop):
    context = members(shop, trained=False, p={"campaign": {"approval": True}})
    for name in "pq":
        target(context, name, campaign="c")
    assert "taken off open lists" in portfolio(shop, holdout={"share": 0.3}).lines[-1]
    approve(context, "p", "c")
    sendable = set(shop.sql("SELECT customer_id FROM uplift.targeting WHERE send").customer_id)
    shop.pass_days(15)
    target(context, "q", campaign="next")
    assert len(sendable) > 1000
    assert sendable <= set(shop.assigned("next").customer_id)


def test_a_budget_is_paced_over_the_rounds_of_its_period(shop):
    context = members(
        shop, trained=False, **{name: {"outcome": {"window_days": 7}} for name in "pq"}
    )
    portfolio(shop, budget={"amount": 1000, "per": "month"})
    first = (context.database.now().replace(day=1, hour=9) + timedelta(days=32)).replace(day=1)
    days = [first + timedelta(days=7 * week) for week in range(5)]
    for moment in (days := [each for each in days if each.month == first.month]):
        target(context, "crm", moment)
    spent = shop.sql("SELECT sum(planned_cost) FROM uplift.spend GROUP BY starts_at")["sum"]
    assert spent.sum() <= 1000
    assert spent.to_numpy() == pytest.approx(1000 / len(days), rel=0.1)


def test_a_forgotten_customer_keeps_their_slot_and_pruning_empties_contacts(shop):
    context = members(shop, trained=False)
    portfolio(shop, caps=ONE_A_WEEK)
    target(context, "p", campaign="c")
    gone = min(shop.to_send())
    retention.forget(context.database, gone)
    target(context, "q", campaign="c")
    assert shop.one(f"SELECT count(*) FROM uplift.assignments WHERE customer_id = '{gone}'") == 0
    shop.pass_days(30)
    shop.sql("INSERT INTO orders VALUES (NULL, now(), 1)")
    for name in "pq":
        review(context, name)
        retention.prune(context.database, name, context.database.now())
    assert contacts(shop).empty
    assert shop.one("SELECT count(*) FROM uplift._chunks") == 0


def test_one_members_fault_stops_no_other(shop):
    context = members(shop, trained=False, q={"audience": {"source": "SELECT * FROM tests"}})
    portfolio(shop, caps=ONE_A_WEEK)
    shop.sql("DROP TABLE tests")
    summary = cycle_together(context, context.portfolio("crm")).summary()
    assert "'q' failed" in " ".join(summary.warnings)
    assert shop.to_send()
    assert "run.failed" in shop.events()


def test_a_minimum_that_cannot_be_met_stops_only_its_program(shop):
    context = members(shop, q={"arms": {"coupon": {"cost": 1, "minimum": 500}}})
    portfolio(shop, budget={"amount": 100, "per": "week"})
    assert "minimum of 500" in " ".join(target(context, "crm").summary().warnings)
    assert set(contacts(shop).program) == {"p"}


def test_a_cold_start_with_clusters_gets_whole_ones(shop):
    context = members(shop, trained=False, q={"cluster": "home"})
    portfolio(shop, caps=ONE_A_WEEK)
    target(context, "crm")
    assert contacts(shop).program.value_counts().to_numpy() == pytest.approx(750, rel=0.2)
    assert shop.one(MOST.format("")) == 1


def test_a_long_list_leaves_out_every_holdout_of_its_send_days(shop):
    long = {"outcome": {"window_days": 30}, "campaign": {"send_days": 21}}
    context = members(shop, trained=False, p=long)
    portfolio(shop, holdout={"share": 0.3, "rotate": "week"})
    assert target(context, "p").campaign.n_audience == pytest.approx(3000 * 0.7**4, rel=0.12)


@pytest.mark.parametrize(
    ("cron", "per", "rounds"), [("0 6 1 * *", "month", 1), ("0 6 * * 1-5", "week", 5)]
)
def test_a_schedules_own_ticks_are_the_rounds(shop, cron, per, rounds):
    context = replace(members(shop, 300, trained=False), ticks=ticks)
    portfolio(shop, budget={"amount": 1000, "per": per}, schedule={"cron": cron})
    monday_the_first = datetime(2021, 3, 1, 6, tzinfo=UTC)
    ledger = Ledger.read(context, context.portfolio("crm"))
    assert ledger.budget(dict.fromkeys("pq", monday_the_first)) == 1000 / rounds


def test_a_former_members_spending_still_counts(shop):
    context = members(shop, trained=False)
    portfolio(shop, budget={"amount": 400, "per": "week"})
    target(context, "q")
    portfolio(shop, budget={"amount": 400, "per": "week"}, programs=["p"])
    target(context, "crm")
    assert 350 < shop.one("SELECT sum(planned_cost) FROM uplift.spend") <= 400


def test_everyone_is_measured_against_the_global_holdout(shop, tmp_path):
    context = members(shop, 8000, trained=False)
    outcome = {"source": "orders", "time": "at", "amount": "total"}
    portfolio(shop, holdout={"share": 0.2}, outcome=outcome, budget={"amount": 1e9, "per": "year"})
    start = context.database.now().replace(month=6, day=1) - timedelta(days=365)
    target(context, "crm", start, "c")
    shop.sql("INSERT INTO sends SELECT customer_id::int, starts_at, program FROM uplift.contacts")
    usual = shop.rng.gamma(2, 20, 8000)
    got = shop.customers.id.astype(str).map(contacts(shop).customer_id.value_counts()).fillna(0)
    for days, total in {-9: usual, 2: usual + shop.rng.normal(0, 3, 8000) + 4 * got}.items():
        rows = {"id": shop.customers.id, "at": start + timedelta(days=days), "total": total}
        shop.write("orders", pd.DataFrame(rows), "append")
    shop.sql(f"INSERT INTO orders VALUES (NULL, '{start + timedelta(days=20)}', 1)")
    review_together(context, context.portfolio("crm"))
    row = shop.sql("SELECT * FROM uplift.portfolio_impact").iloc[0]
    assert row.profit_low < 3 * got.sum() < row.profit_high < 1.15 * 3 * got.sum()
    assert "against the global holdout" in " ".join(status(context, "crm").summary().lines)
    report(context, "crm", tmp_path / "crm.html")
    assert f"extra profit is {row.incremental_profit:,.0f}" in (tmp_path / "crm.html").read_text()
    reviewed = "SELECT min(reviewed_at), max(reviewed_at) FROM uplift.reviews"
    before = shop.sql(reviewed)["max"][0]
    review_together(context, context.portfolio("crm"), campaign="c", again=True)
    assert shop.sql(reviewed)["min"][0] > before


def test_a_portfolio_that_cannot_work_is_refused(shop):
    members(shop, 300, trained=False)
    for settings, cause in [
        ({"programs": ["p", "r"]}, "no program 'r'"),
        ({"portfolio": "p"}, "name of a program"),
        ({"caps": [{"contacts": 1, "days": 7, "channel": "mail"}]}, "'email'"),
        ({"outcome": {"source": "orders", "time": "when"}}, "'when'"),
    ]:
        with pytest.raises(UpliftError, match=cause):
            portfolio(shop, **settings)
    portfolio(shop)
    assert "unchanged" in portfolio(shop).lines[0]
    with pytest.raises(UpliftError, match="in only one"):
        portfolio(shop, portfolio="other")
    with pytest.raises(UpliftError, match="name of a portfolio"):
        shop.apply(name="crm")
    shop.apply(name="p")
    with pytest.raises(UpliftError, match="the same delivery"):
        shop.apply(name="q")
    with pytest.raises(UpliftError, match="is a portfolio"):
        train(shop.context, "crm")


def test_an_arms_rule_binds_exploration_and_has_a_price(shop):
    shop.open().trained(
        arms={"coupon": {"cost": 1, "eligible": "region = 'north'"}},
        baselines={"old": {"arm": "coupon", "where": "b > 0"}},
        campaign={"explore": 0.3},
    )
    preview = score(shop.context, "p").preview
    assert preview.rule_costs["arms.coupon.eligible"] == pytest.approx(2000, rel=0.2)
    assert preview.baselines["old"].estimate == pytest.approx(750, rel=0.35)
    shop.run(target, campaign="c")
    rows = shop.respond("c")
    assert set(rows[rows.arm == "coupon"].region) == {"north"}
    outside = rows[rows.region != "north"].nlargest(1, "uplift").customer_id.item()
    found = explain(shop.context, "p", outside)
    assert found.because[0] == "rule"
    assert next(iter(found.reasons)) == "a"
    assert "region = 'north'" in found.summary().lines[2]
    shop.pass_days(17)
    shop.run(review)
    row = shop.sql("SELECT * FROM uplift.review_policies WHERE policy = 'baseline: old'").iloc[0]
    north = rows[rows.region == "north"]
    worth = 3 * (north.a > 0) - 1
    truth = np.sum(worth * ((north.recommended_arm == "coupon").astype(int) - (north.b > 0)))
    assert 0 < row.gain_low < truth < row.gain_high


def test_a_minimum_is_met_or_refused_with_the_limit_in_its_way(shop):
    shop.open().trained(arms={"coupon": {"cost": 1, "minimum": 1800}})
    with pytest.raises(UpliftError, match=r"minimum of 1,800.*budget of 1,000"):
        shop.run(target, budget=1000)
    shop.run(target)
    assert 1800 <= len(shop.to_send()) < 2000


def test_a_cap_holds_whichever_day_a_list_is_sent_on(shop):
    context = members(shop, 600, trained=False, p={"campaign": {"send_days": 3}})
    portfolio(shop, caps=ONE_A_WEEK)
    monday = context.database.now().replace(hour=6) + timedelta(days=30)
    target(context, "p", monday, "slow")
    assert target(context, "q", monday + timedelta(days=9)).left_out[Reason.CAPPED] == 600
    quick = target(context, "q", monday + timedelta(days=10)).campaign
    assert quick.n_audience == 600
    assert quick.send_until - quick.starts_at <= timedelta(hours=18)
    assert target(context, "p", monday + timedelta(days=17)).campaign.n_audience == 600
