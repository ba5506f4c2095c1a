"""Findings in plain words, shared by the commands, the Prefect artifacts and the report."""

from uplift.decide.experiment import HOLDOUT_BOUND
from uplift.decide.preview import Preview
from uplift.learn.evidence.diagnostics import ArmDiagnostics
from uplift.learn.evidence.held_out import Evidence
from uplift.review.verdict import amount, with_interval


def average_effect(arm: ArmDiagnostics, binary: bool) -> str:
    naive = amount(arm.naive.estimate, binary)
    if not arm.doubly_robust.estimable:
        return (
            f"The effect of {arm.arm!r} cannot be estimated: no comparable customers got control."
        )
    among = " among comparable customers" if arm.warning else ""
    confounded = abs(arm.naive.estimate - arm.doubly_robust.estimate) > 2 * arm.doubly_robust.se
    return (
        f"The average effect of {arm.arm!r}{among} is {with_interval(arm.doubly_robust, binary)}."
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


def plan(preview: Preview) -> list[str]:
    arms = ", ".join(f"{arm!r} for {n:,}" for arm, n in list(preview.recommended.items())[1:] if n)
    who = f"recommends {arms}" if arms else "recommends no contact for any"
    lines = [
        f"The policy {who} of {preview.n_audience:,} eligible customers. After holdout and "
        "exploration: expected cost "
        f"{preview.expected_cost:,.0f}, expected extra profit {preview.predicted_profit:,.0f}."
    ]
    gain = preview.best_profit - preview.predicted_profit
    if preview.budget is not None and gain > 0.01 * abs(preview.best_profit):
        lines.append(
            f"The best budget is {preview.best_budget:,.0f}, for {preview.best_profit:,.0f}."
        )
    else:
        lines.append(f"The best budget is {preview.best_budget:,.0f}; more would not earn more.")
    lines.append(
        f"The best single arm for everyone, {preview.single_arm!r} with no holdout or limits, "
        f"would cost {preview.single_arm_cost:,.0f} for an extra profit of "
        f"{preview.single_arm_profit:,.0f}."
    )
    lines += [
        f"The rule {key} costs {cost:,.0f} in profit." for key, cost in preview.rule_costs.items()
    ]
    lines += [
        f"Over the baseline {name!r}, the policy is expected to earn {gain:+,.0f}."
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
        remedy = f"It takes {found.holdout_needed:,} (holdout = {share + 0.005:.2f})."
    return [f"{text} It is too small to tell. {remedy}"]
