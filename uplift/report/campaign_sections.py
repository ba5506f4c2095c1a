"""The report's sections on campaigns: what they did, and the plan for the next."""

from collections.abc import Iterator
from functools import partial

from uplift.campaign.lifecycle import Campaign, State
from uplift.errors import quoted
from uplift.estimate import Estimate
from uplift.report import campaign_charts as charts
from uplift.report import opening, sentences
from uplift.report.contents import Contents, Row
from uplift.report.document import Chart, Heading, Part, Table, Text
from uplift.report.results.models import budgets
from uplift.report.results.reviews import later_share, side_effect
from uplift.report.words import interval
from uplift.review.result import Group, Review

_SHOWN = 24


def money(contents: Contents) -> Iterator[Part]:
    words, impact = contents.words, contents.status.impact
    if impact:
        total = interval(impact["incremental_profit"], impact["profit_low"], impact["profit_high"])
        rows = [["Within the campaigns' windows", words.ranged(total)]]
        if impact["lasting_profit"] is not None and contents.shares:
            lasting = interval(
                impact["lasting_profit"], impact["lasting_low"], impact["lasting_high"]
            )
            rows.append(["With what follows them", words.ranged(lasting)])
        yield Table(["So far", "Extra profit, net of all costs"], rows)
        yield from (Text(later_share(arm, share)) for arm, share in contents.shares.items())
    for each in contents.status.lists:
        yield Text(contents.status.about_list(each))
    reviews = {row["campaign"]: row for row in contents.reviews}
    yield Table(
        ["Campaign", "State", "Contacts", "Planned cost", "Predicted profit", "Extra profit"],
        [_campaign(contents, c, reviews.get(c.name)) for c in contents.campaigns[::-1][:_SHOWN]],
    )
    if not contents.campaigns:
        yield Text("Campaigns will be listed here, with what each earned.")
    if len(contents.running) > 1:
        yield Chart(
            "Extra profit so far",
            partial(charts.cumulative_impact, contents.running),
            f"It stands at {words.money(contents.running[-1]['incremental_profit'])}, "
            "within the windows.",
            main=True,
        )


def plan(contents: Contents) -> Iterator[Part]:
    found, outlook, words = contents.plan, contents.outlook, contents.words
    if not (found and outlook and contents.outlook_at):
        yield Text("There is no current plan. One is made by score, target or cycle, from a model.")
        return
    yield from map(Text, [*sentences.plan(found, words), *sentences.power(found, contents.binary)])
    if found.pays:
        yield budgets(found, words)
        yield Chart(
            "Profit against budget",
            partial(charts.budget_curve, found),
            f"It peaks at a budget of {words.money(found.best_budget)}, after the "
            "experiment's price.",
            main=True,
        )
    yield Text(f"Planned {contents.when(contents.outlook_at)}.", "quiet")


def last_review(contents: Contents) -> Iterator[Part]:
    review, words = contents.latest, contents.words
    if review is None:
        yield Text("Once a campaign's window has closed, its review appears here.")
        return
    row = contents.reviews[-1]
    yield Text(f"{quoted(row['campaign'])} is {_verdict(row)}. {row['reason']}")
    if row["void_reason"]:
        yield Text(f"It is out of training and of the totals. {row['void_reason']}")
    elif row["verdict"] != "invalid":
        yield Text(
            "The verdict compares lift with its prediction; it says nothing of cost.", "quiet"
        )
        yield from _in_detail(contents, review)
    yield Table(
        ["Campaign", "Verdict", f"Predicted lift{words.unit}", f"Realized lift{words.unit}"],
        [
            [
                each["campaign"],
                _verdict(each),
                words.lift(each["predicted_lift"]),
                words.lift_range(
                    interval(each["realized_lift"], each["lift_low"], each["lift_high"])
                )
                if each["verdict"] != "invalid"
                else "not measured",
            ]
            for each in contents.reviews[::-1][:_SHOWN]
        ],
    )


def _in_detail(contents: Contents, review: Review) -> Iterator[Part]:
    words, binary = contents.words, contents.binary
    yield from (Text(side_effect(side)) for side in review.side_effects)
    if rates := review.delivery:
        yield Text(
            f"The sender's log shows {rates.sent:.0%} of the list as sent and "
            f"{rates.delivered:.0%} as "
            f"delivered, and {rates.control_contacted:.0%} of the holdout as contacted."
        )
    if review.slope.estimable:
        ranked = "did respond more" if review.slope.low > 0 else "are not shown to respond more"
        yield Text(
            f"Customers with higher predictions {ranked}: the slope is {review.slope:.2f}, where 1 "
            "is as predicted and 0 is no ranking."
        )
    courses = [(contents.reviews[-1]["campaign"], review.course)]
    if contents.followed:
        courses = [(contents.followed[0], contents.followed[1].course)]
    for name, days in courses:
        if days is not None and days["lift"].notna().all():
            end, window = days.iloc[-1], contents.program.outcome.window_days or 0
            yield Chart(
                "Day by day",
                partial(charts.course, days, window, binary),
                f"In {quoted(name)}, lift had come to {words.lift(end['lift'])}{words.unit[1:]} by "
                f"day {end['day']:.0f}.",
                main=True,
            )
    if deciles := review.by("decile"):
        yield Chart(
            "By decile", partial(charts.lift_by_decile, deciles, binary), _ends(contents, deciles)
        )
    for dimension in ("arm", "segment"):
        if groups := review.by(dimension):
            said = "; ".join(
                f"{g.value.replace('_', ' ')}: {words.lift(g.realized.estimate)}" for g in groups
            )
            yield Chart(
                f"By {dimension}", partial(charts.lift_by_group, groups, binary), f"{said}."
            )
    if review.policies:
        yield Heading("What else could have been done")
        yield Table(
            ["With no experiment, in the window", "Extra profit", "The policy's gain over it"],
            [
                [
                    _policy(name),
                    words.ranged(profit),
                    words.ranged(gain) if (gain := review.gains.get(name)) else "",
                ]
                for name, profit in review.policies.items()
            ],
        )


def _campaign(contents: Contents, campaign: Campaign, review: Row | None) -> list[str]:
    words, state, profit = contents.words, campaign.status, ""
    if campaign.state is State.DRAFT:
        state = "held" if campaign.held else "draft, waits for approval"
    elif campaign.void_reason is not None:
        state = "void"
    elif campaign.awaits_review:
        tense = "ends" if campaign.ends_at > contents.made_at else "ended"
        state += f"; window {tense} {contents.when(campaign.ends_at)}"
    if review:
        state, profit = _verdict(review), "not counted"
        if review["counted"] and review["realized_profit"] is not None:
            within = Estimate.normal(review["realized_profit"], review["profit_se"])
            profit = words.ranged(within)
            if lasting := opening.lasting_profit(contents, campaign.name, within):
                profit += f"; {words.money(lasting.estimate)} with what follows"
    predicted = "" if campaign.predicted_profit is None else words.money(campaign.predicted_profit)
    if max(map(abs, campaign.later_shares), default=0) > 0.05:
        predicted += " with what follows"
    return [
        campaign.name,
        state,
        f"{campaign.n_to_send:,}",
        words.money(campaign.expected_cost),
        predicted,
        profit,
    ]


def _verdict(row: Row) -> str:
    named = {
        "on_track": "on track",
        "below": "below its prediction",
        "above": "above its prediction",
    }
    return "void" if row["void_reason"] else named.get(row["verdict"]) or row["verdict"]


def _policy(name: str) -> str:
    return (
        "The policy"
        if name == "policy"
        else f"{'The' if name.startswith('baseline') else 'To'} {name}"
    )


def _ends(contents: Contents, deciles: list[Group]) -> str:
    top, bottom = (contents.words.lift_range(deciles[end].realized) for end in (0, -1))
    return (
        f"Of those whom the policy would treat, lift was {top} in the top tenth and {bottom} "
        "in the last."
    )
