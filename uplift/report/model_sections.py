"""The report's sections on the model: who responds, and whether to trust it."""

from collections.abc import Iterator
from functools import partial

from uplift.errors import quoted
from uplift.learn.evidence.drift import DRIFTED
from uplift.learn.evidence.held_out import Evidence
from uplift.report import campaign_charts, model_charts, sentences
from uplift.report.contents import Contents, Row
from uplift.report.document import Chart, Heading, Part, Table, Text
from uplift.report.words import condition, interval

_NO_MODEL = Text("This needs a model, which train or cycle makes.")
_CANDIDATES = {
    "x": "X-learner",
    "t": "T-learner",
    "s": "S-learner",
    "r": "R-learner",
    "additive": "Additive effect",
    "relative": "Relative effect",
    "terms": "Thresholds and products",
    "constant": "Constant effect",
}


def who(contents: Contents) -> Iterator[Part]:
    evidence, words = contents.evidence, contents.words
    if evidence is None:
        yield _NO_MODEL
        return
    if contents.unlearned:
        yield Text("This is what the model knew before the last review.", "doubt")
    rules = [rule for rule in contents.rules if rule["lift"] is not None]
    rules = (
        sorted(rules, key=lambda rule: -rule["lift"]) if evidence.proven and len(rules) > 1 else []
    )
    if rules:
        helped, harmed = (
            [r for r in rules if r["lift_low"] > 0],
            [r for r in rules if r["lift_high"] < 0],
        )
        yield _group(
            contents,
            "Helped most",
            helped[0] if helped else None,
            "No group is shown to be helped.",
        )
        yield _group(
            contents,
            "Harmed most",
            harmed[-1] if harmed else None,
            "No group is shown to be harmed.",
        )
    else:
        yield Text(
            "No kind of customer is shown to be helped or harmed more than another.", "doubt"
        )
    yield from _offers(contents)
    yield Table(
        ["Customers like this", "Share", f"Lift of their best offer{words.unit}"],
        [
            [
                r["description"],
                f"{r['share']:.0%}",
                words.lift_range(interval(r["lift"], r["lift_low"], r["lift_high"])),
            ]
            for r in rules
        ],
        "Every customer is in one group. They were found on one part of the data and "
        "measured on another.",
    )
    if evidence.proven:
        yield from _drivers(contents, evidence)
    outlook = contents.outlook
    if contents.plan and outlook and outlook.customers is not None and outlook.segment_shares:
        yield Chart(
            "The four segments",
            partial(
                campaign_charts.segment_map,
                outlook.customers,
                outlook.segment_shares,
                contents.binary,
            ),
            "Above the dashed line, contact helps. Persuadables gain enough to pay for it; sure "
            "things and lost causes do not; sleeping dogs are put off.",
        )


def trust(contents: Contents) -> Iterator[Part]:
    evidence, model, words = contents.evidence, contents.status.live_model, contents.words
    if evidence is None or model is None:
        yield _NO_MODEL
        return
    yield Text(sentences.ranking(evidence), "plain" if evidence.proven else "doubt")
    if judged := evidence.evaluation:
        yield Chart("Lift curve", judged.plot, f"On held-out rows; AUUC {judged.auuc:,.1f}.")
        yield Chart(
            "Each side's outcome",
            partial(model_charts.rates_by_decile, judged, contents.binary),
            "The gap should narrow from left to right.",
        )
    yield Heading("Was the history a fair test?")
    yield from (Text(sentences.average_effect(arm, contents.binary)) for arm in evidence.arms)
    yield Table(
        ["Arm", f"Raw gap{words.unit}", "IPW", "Doubly robust", "Effective rows, arm and control"],
        [
            [
                arm.arm,
                *(words.lift(each.estimate) for each in (arm.naive, arm.ipw, arm.doubly_robust)),
                f"{arm.effective_treated:,.0f} and {arm.effective_control:,.0f}",
            ]
            for arm in evidence.arms
        ],
    )
    weakest = min(
        evidence.arms, key=lambda arm: (-arm.share_without_overlap, arm.effective_treated)
    )
    yield Chart(
        "Overlap",
        partial(model_charts.overlap, weakest),
        f"For {quoted(weakest.arm)}, {weakest.share_without_overlap:.0%} of rows lack it.",
    )
    yield Chart(
        "Balance",
        partial(model_charts.balance, weakest),
        "Weighting should bring each under the threshold.",
    )
    if contents.outlook and (drift := contents.outlook.drift) and drift[0].index >= 0.01:
        worst = {item.feature: item.index for item in drift[:4]}
        yield Chart(
            "Drift",
            partial(campaign_charts.bars, worst, "Population stability index", DRIFTED),
            f"When last scored, {drift[0].feature} had moved most from the training data.",
        )
    yield Table(
        ["Learner", "Arm", "Weight", "Squared error saved"],
        [
            [_CANDIDATES[s.candidate], s.arm, f"{s.weight:.2f}", format(s.gain)]
            for s in evidence.standings
            if s.candidate != "constant"
        ],
        "The learners in the blend, and what each saves over a constant effect on held-out rows.",
    )
    if contents.program.audience and evidence.proven and len(contents.rules) > 1:
        yield Table(
            ["Group", "Held-out rows measured", "Condition"],
            [
                [r["description"], f"{r['n']:,}", f"WHERE {r['where_clause']}"]
                for r in contents.rules
            ],
            f"On the audience, {contents.program.audience.source}, each condition gives the whole "
            "group, and so another count.",
        )
    yield Text(
        f"Model {model['model_id']}, learner {model['learner']}, {model['n_rows']:,} rows, uplift "
        f"{model['package_version']}.",
        "quiet",
    )


def _group(contents: Contents, label: str, rule: Row | None, otherwise: str) -> Text:
    if rule is None:
        return Text(otherwise, label=label)
    change = contents.words.change(rule["lift"])
    return Text(
        f"{rule['description']} ({rule['share']:.0%} of customers), with {change}.", label=label
    )


def _offers(contents: Contents) -> Iterator[Text]:
    if not ((plan := contents.plan) and contents.outlook):
        return
    for arm, count in list(plan.recommended.items())[1:]:
        said = f"{count:,} customers ({count / plan.n_audience:.0%})" if count else "Nobody"
        if found := contents.outlook.leanings.get(arm):
            dated = found.condition.feature in contents.date_features
            said += (
                f", mostly where {condition(found.condition, 'date' if dated else 'number')}: "
                f"{found.with_it:.0%} of those, and {found.without:.0%} of the others"
            )
        yield Text(f"{said}.", label=f"Who gets {quoted(arm)}")


def _drivers(contents: Contents, evidence: Evidence) -> Iterator[Chart]:
    drivers, binary = evidence.drivers, contents.binary
    if drivers:
        importance = {d.feature: d.importance * (100 if binary else 1) for d in drivers[:6]}
        yield Chart(
            "What drives uplift",
            partial(
                campaign_charts.bars, importance, f"Typical change in uplift{contents.words.unit}"
            ),
            f"Most of all {', '.join(list(importance)[:3])}.",
        )
    for driver in drivers[:3]:
        low, high = (contents.words.lift(end(driver.shape)) for end in (min, max))
        yield Chart(
            driver.feature,
            partial(model_charts.shape, driver, binary, driver.feature in contents.date_features),
            f"It moves the uplift between {low} and {high}, other features as they are.",
        )
