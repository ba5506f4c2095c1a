"""Findings in plain words, shared by the commands, the Prefect artifacts and the report."""

from uplift.decide.experiment import HOLDOUT_BOUND
from uplift.decide.preview import Preview
from uplift.errors import quoted
from uplift.estimate import Estimate
from uplift.learn.evidence.diagnostics import ArmDiagnostics
from uplift.learn.evidence.held_out import Evidence
from uplift.report.words import Words
from uplift.review.verdict import amount, with_interval


def average_effect(arm: ArmDiagnostics, binary: bool) -> str:
    naive = amount(arm.naive.estimate, binary)
    if not arm.doubly_robust.estimable:
        return (
            f"The effect of {quoted(arm.arm)} cannot be estimated: no comparable customers "
            "got control."
        )
    among = " among comparable customers" if arm.warning else ""
    confounded = abs(arm.naive.estimate - arm.doubly_robust.estimate) > 2 * arm.doubly_robust.se
    return (
        f"The average effect of {quoted(arm.arm)}{among} is "
        f"{with_interval(arm.doubly_robust, binary)}."
        + (f" The raw difference, {naive}, reflects who was chosen for it." if confounded else "")
    )


def ranking(evidence: Evidence) -> str:
    if evidence.evaluation is None:
        return "The ranking is unproven: there were too few rows to hold any out."
    if evidence.choice_gain and evidence.choice_proven and not evidence.evaluation.proven:
        return (
            "Choosing an arm per customer is proven: on held-out rows it beat the best single arm "
            f"by {evidence.choice_gain} a customer."
        )
    verdict = "proven: it beat" if evidence.proven else "unproven: it did not beat"
    return (
        f"The ranking is {verdict} a random order on {evidence.evaluation.n:,} held-out rows, "
        f"with Qini {evidence.evaluation.qini}."
    )


def plan(preview: Preview, words: Words) -> list[str]:
    money, offers = words.money, list(preview.recommended.items())[1:]
    arms = ", ".join(f"{quoted(arm)} for {n:,}" for arm, n in offers if n)
    within = "" if preview.budget is None else f"With a budget of {money(preview.budget)}, "
    profit = Estimate.normal(preview.predicted_profit, preview.profit_se)
    lines = [
        f"{within}{'the' if within else 'The'} policy recommends {arms or 'no contact for any'} of "
        f"{preview.n_audience:,} eligible customers: expected cost {money(preview.expected_cost)}, "
        f"expected extra profit {words.ranged(profit) if arms else money(profit.estimate)}."
    ]
    if (price := preview.experiment_price) is not None:
        lines.append(
            f"The policy alone would earn {money(preview.policy_profit)}. The experiment, "
            "which holds "
            f"out {preview.power.n_holdout:,} and explores {preview.n_explored:,}, costs "
            f"{money(price)}."
        )
    if not preview.pays:
        lines.append("No budget is expected to earn anything, so run it only to learn.")
    elif preview.wants_more:
        lines.append(
            f"The best budget is {money(preview.best_budget)}, for {money(preview.best_profit)}."
        )
    elif preview.best_budget:
        lines.append(f"The best budget is {money(preview.best_budget)}; more would not earn more.")
    lines.append(
        f"With no experiment either, and no limits, {quoted(preview.single_arm)} for "
        "everyone would "
        f"cost {money(preview.single_arm_cost)} and earn {money(preview.single_arm_profit)}."
    )
    lines += [
        f"The rule {key} costs {money(cost)} in profit." for key, cost in preview.rule_costs.items()
    ]
    lines += [
        f"Over the baseline {quoted(name)}, the policy is expected to earn {words.ranged(gain)}."
        for name, gain in preview.baselines.items()
    ]
    return lines


def power(preview: Preview, binary: bool) -> list[str]:
    found = preview.power
    if not any(list(preview.recommended.values())[1:]):
        return []
    predicted = amount(found.predicted_lift, binary)
    reach = "no lift"
    if found.n_holdout:
        reach = f"a lift of {amount(found.detectable_lift, binary)}"
    text = f"A holdout of {found.n_holdout:,} can detect {reach}; {predicted} is predicted."
    if found.at_bound:
        text += f" It is as large as {HOLDOUT_BOUND:.0%} of the profit pays for."
    if found.enough:
        return [text]
    remedy = "No holdout from this audience would do; judge it over several campaigns."
    if found.holdout_needed:
        share = found.holdout_needed / sum(list(preview.recommended.values())[1:])
        remedy = f"It takes an even one: holdout = {share + 0.005:.2f}."
    return [f"{text} It is too small to tell. {remedy}"]
