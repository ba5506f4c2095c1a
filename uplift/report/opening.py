"""The three sentences that a report opens with: the money, the next step, and what is amiss."""

import math
from collections.abc import Iterator
from datetime import timedelta

from uplift.campaign import series
from uplift.campaign.lifecycle import State
from uplift.errors import listing, quoted
from uplift.estimate import Estimate, Z
from uplift.report import sentences
from uplift.report.contents import Contents
from uplift.report.document import Text, Tone
from uplift.report.results.reviews import side_effect
from uplift.report.results.summary import Summary

EARNED, NEXT, ATTENTION = "Last campaign", "Next", "Attention"


def earned(contents: Contents) -> Text:
    review, words = contents.latest, contents.words
    if review is None:
        return Text(
            "No campaign has been reviewed yet, so nothing is earned or lost.", label=EARNED
        )
    row = contents.reviews[-1]
    name, profit, lift = quoted(row["campaign"]), review.profit, review.headline.realized
    if not (row["counted"] and profit.estimable):
        state = "had no holdout"
        if row["void_reason"] or not row["counted"]:
            state = "is void" if row["void_reason"] else "was a rehearsal"
        if row["verdict"] == "invalid" and not row["void_reason"]:
            state = "could not be measured"
        return Text(f"{name} {state}, so what it earned or lost is not counted.", "doubt", EARNED)
    lasting = lasting_profit(contents, row["campaign"], profit)
    counted = lasting or profit
    if counted.high < 0:
        money = f"lost {words.ranged(Estimate(-counted.estimate, -counted.high, -counted.low))}"
    elif counted.low > 0:
        money = f"earned {words.ranged(counted)}"
    else:
        money = f"may have earned or lost: the best estimate is {words.ranged(counted)}"
    if lasting:
        why = (
            f"that counts what follows its window, in which it made {words.money(profit.estimate)}"
        )
    elif lift.high < 0:
        why = f"it did harm, with {words.change(lift.estimate)}"
    elif lift.low > 0:
        why = f"it moved {words.change(lift.estimate)}"
        why += ", but that was worth less than it cost" * (counted.high < 0)
    else:
        why = f"no effect on {words.outcome} is shown"
    tone: Tone = (
        "bad" if counted.high < 0 or lift.high < 0 else "good" if counted.low > 0 else "doubt"
    )
    return Text(f"{name} {money}; {why}.", tone, EARNED)


def lasting_profit(contents: Contents, campaign: str, profit: Estimate) -> Estimate | None:
    """Where the follow-up changes the answer."""
    rows = [row for row in contents.later if row["campaign"] == campaign]
    later, se = sum(row["profit"] for row in rows), math.hypot(*(row["se"] for row in rows))
    if abs(later) <= max(Z * se, abs(profit.estimate) / 10):
        return None
    return Estimate.normal(profit.estimate + later, math.hypot(profit.se, se))


def next_step(contents: Contents) -> Text:
    program, campaigns, money = contents.program, contents.campaigns, contents.words.money
    for campaign in contents.harmful:
        name = quoted(campaign.name)
        step = f"Start no other campaign before the review of {name}."
        if campaign.state is State.PUBLISHED:
            step = f"Cancel {name} if it is still going out, and start no other before its review."
        return Text(step, "bad", NEXT)
    if drafts := [c for c in campaigns if c.state is State.DRAFT and not c.held]:
        draft, profit = drafts[-1], drafts[-1].predicted_profit
        hope = "as an experiment" if profit is None else f"to earn about {money(profit)}"
        return Text(
            f"Approve or cancel the draft {quoted(draft.name)}, which would contact "
            f"{draft.n_to_send:,} customers at a cost of {money(draft.expected_cost)}, {hope}.",
            label=NEXT,
        )
    if not (program.audience and program.outcome.source):
        return Text("To run a campaign, give the program an audience and an outcome.", label=NEXT)
    if overdue := contents.overdue:
        return Text(f"Get {quoted(overdue[0].name)} reviewed before you plan another.", label=NEXT)
    if contents.evidence is None:
        step = "Run target for a first experiment, from which a model can be learned."
        if program.history or series.learnable(campaigns):
            step = "Run train to learn who responds, and then score for a plan and a budget."
        elif waiting := [c for c in campaigns if c.awaits_review]:
            step = f"Wait for the review of {quoted(waiting[0].name)}, the first experiment."
        return Text(step, label=NEXT)
    if contents.unlearned:
        return Text(
            "Do not repeat the last plan: run train, so that the model learns what has happened, "
            "and then score.",
            "doubt",
            NEXT,
        )
    if (plan := contents.plan) is None:
        return Text("There is no current plan: run score for one, with a budget.", label=NEXT)
    if not plan.pays:
        return Text("Do not run it: at no budget is it expected to earn anything.", "doubt", NEXT)
    busy = series.busy_until(campaigns, program.campaign.waves, contents.made_at)
    profit_at_best = Estimate.normal(plan.best_profit, plan.best_se)
    up = f", up from {money(plan.budget)}" if plan.wants_more else ""
    start = f"From {contents.when(busy)}, run" if busy else "Run"
    budget = f" with a budget of {money(math.ceil(plan.best_budget))}" if plan.best_budget else ""
    step = f"{start} the next campaign{budget}{up}, for an expected profit of"
    if contents.portfolio:
        step = (
            f"{start} the next round of {quoted(contents.portfolio)}, which shares out contacts "
            f"and money. With no other program or limit in its way, this one{budget} would earn"
        )
    return Text(
        f"{step} "
        f"{contents.words.ranged(profit_at_best)}"
        f"{', so it may not pay' if profit_at_best.low <= 0 else ''}.",
        "doubt" if profit_at_best.low <= 0 else "plain",
        NEXT,
    )


def attention(items: list[str]) -> Text:
    if not items:
        return Text("Nothing needs attention.", label=ATTENTION)
    more = f" ({len(items) - 1} more below.)" if len(items) > 1 else ""
    return Text(items[0] + more, "doubt", ATTENTION)


def warnings(contents: Contents) -> list[str]:
    """The most pressing first."""
    return list(dict.fromkeys([*_of_campaigns(contents), *_of_the_model(contents)]))


def _of_campaigns(contents: Contents) -> Iterator[str]:
    notices, campaigns = contents.notices, contents.campaigns
    for each in contents.status.lists:
        if each.closed_because:
            yield contents.status.about_list(each)
        if said := notices.get(f"list {each.campaign.name}"):
            yield f"In {quoted(each.campaign.name)}: {said}"
    for campaign in reversed(campaigns):
        name, said = quoted(campaign.name), notices.get(f"review {campaign.name}")
        due = campaign.ends_at + timedelta(days=contents.program.outcome.settle_days)
        if campaign.held:
            yield (
                f"{name} is held, and is sent only if you approve it by name. "
                f"{campaign.held_reason}"
            )
        elif said and (campaign.awaits_review or (campaign.counts and campaign in campaigns[-4:])):
            yield said
        elif campaign in contents.overdue:
            yield f"The review of {name} is overdue since {contents.when(due)}: run review."
    yield from failures(notices)
    if older := [c.name for c in campaigns if c.state is State.DRAFT and not c.held][:-1]:
        yield f"Earlier drafts wait too: {listing(older)}."
    if contents.latest and not (last := contents.reviews[-1])["void_reason"]:
        if last["verdict"] in ("invalid", "below"):
            yield f"The review of {quoted(last['campaign'])}: {last['reason']}"
        if last["counted"]:
            yield from (side_effect(side) for side in contents.latest.side_effects if side.worse)


def failures(notices: dict[str, str]) -> list[str]:
    return [message for subject, message in notices.items() if subject.startswith("run ")]


def _of_the_model(contents: Contents) -> Iterator[str]:
    contents.cautions.add_to(said := Summary())
    yield from said.warnings
    if contents.evidence and contents.status.live_model:
        yield from contents.status.live_model["notes"]
    if (plan := contents.plan) and plan.pays and not plan.power.enough:
        yield from sentences.power(plan, contents.binary)
