"""Stored reviews."""

from typing import Any

import sqlalchemy as sa

from uplift import archive
from uplift.campaign.lifecycle import Campaign, Finding
from uplift.estimate import Estimate
from uplift.later import Share
from uplift.review.result import FollowUp, Group, OtherOutcome, Review
from uplift_db.database import Connection
from uplift_db.store import views
from uplift_db.store.lineage import Lineage
from uplift_db.store.tables import (
    next_id,
    review_arms,
    review_groups,
    review_outcomes,
    review_policies,
    reviews,
)


def store(
    connection: Connection, campaign: Campaign, review: Review, maybe_unsent: bool, lineage: Lineage
) -> Finding:
    """Replace the campaign's review."""
    identity, review_id = (
        {"campaign_id": campaign.campaign_id},
        next_id(connection, reviews.c.review_id),
    )
    connection.execute(reviews.delete().filter_by(**identity))
    connection.execute(
        reviews.insert().values(
            **identity,
            **_figures(review),
            review_id=review_id,
            maybe_unsent=maybe_unsent,
            flow_run_id=lineage.flow_run_id,
            payload=archive.dumps(review),
        )
    )
    groups = [
        _lift(group)
        | {name: getattr(group, name) for name in ("dimension", "value", "n_treated", "n_control")}
        for group in review.groups
    ]
    policies = [
        {"policy": name, "profit": p.estimate, "profit_low": p.low, "profit_high": p.high}
        | {"gain": gain.estimate, "gain_low": gain.low, "gain_high": gain.high}
        for name, p in review.policies.items()
        for gain in [review.gains.get(name, Estimate())]
    ]
    for table, rows in ((review_groups, groups), (review_policies, policies)):
        if rows:
            connection.execute(table.insert(), [row | identity for row in rows])
    _store_outcomes(connection, campaign, review.side_effects, review.worth, {})
    logged = review.delivery is not None
    lifts = (
        review.headline.predicted,
        review.headline.realized.estimate,
        review.headline.realized.high,
    )
    return Finding(review_id, review.verdict, review.shifted, logged, maybe_unsent, False, *lifts)


def load(connection: Connection, campaign: Campaign) -> Review:
    query = sa.select(reviews.c.payload).filter_by(campaign_id=campaign.campaign_id)
    return archive.loads(connection.execute(query).scalar_one())


def store_follow_up(connection: Connection, campaign: Campaign, found: FollowUp | None) -> None:
    """With nothing found, only that it need not be tried again."""
    this = reviews.update().filter_by(campaign_id=campaign.campaign_id)
    connection.execute(this.values(followed=True, follow_up=found and archive.dumps(found)))
    if found:
        connection.execute(review_arms.delete().filter_by(campaign_id=campaign.campaign_id))
        _store_outcomes(connection, campaign, [found.outcome], found.worth, found.shares)


def load_follow_up(connection: Connection, campaign: Campaign) -> FollowUp | None:
    query = sa.select(reviews.c.follow_up).filter_by(campaign_id=campaign.campaign_id)
    return archive.loads(found) if (found := connection.scalar(query)) else None


def later_shares(connection: Connection, program: str) -> dict[str, Share]:
    """Pooled over the campaigns that count, and the live model's history."""
    return {
        row["arm"]: Share(row["later_share"], row["later_share_se"], row["n_follow_ups"])
        for row in views.rows(connection, "follow_ups", program)
    }


def _store_outcomes(
    connection: Connection,
    campaign: Campaign,
    outcomes: list[OtherOutcome],
    worth: dict[str, float],
    shares: dict[str, Share],
) -> None:
    for each in outcomes:
        connection.execute(
            review_outcomes.insert().values(
                campaign_id=campaign.campaign_id,
                outcome=each.name,
                value=each.value,
                predicted_lift=each.predicted,
                realized_lift=each.lift.estimate,
                lift_low=each.lift.low,
                lift_high=each.lift.high,
                realized_outcome=each.total.estimate,
                outcome_se=each.total.se,
                worse=each.worse,
            )
        )
    for arm in worth | shares:
        share = shares.get(arm)
        connection.execute(
            review_arms.insert().values(
                campaign_id=campaign.campaign_id,
                arm=arm,
                worth=worth.get(arm, 0),
                later_share=share and share.share,
                later_share_se=share and share.se,
            )
        )


def _lift(group: Group) -> dict[str, Any]:
    return {
        "n": group.n,
        "predicted_lift": group.predicted,
        "realized_lift": group.realized.estimate,
        "lift_low": group.realized.low,
        "lift_high": group.realized.high,
    }


def _figures(review: Review) -> dict[str, Any]:
    figures = _lift(review.headline) | {
        "verdict": review.verdict,
        "reason": review.reason,
        "realized_outcome": review.outcome.estimate,
        "outcome_se": review.outcome.se,
        "realized_profit": review.profit.estimate,
        "profit_se": review.profit.se,
        "slope": review.slope.estimate,
        "slope_low": review.slope.low,
        "slope_high": review.slope.high,
        "realized_cost": review.cost,
        "shifted": review.shifted,
        "unbounded_lift": review.unbounded_lift and review.unbounded_lift.estimate,
    }
    if rates := review.delivery:
        figures |= {
            "sent_share": rates.sent,
            "delivered_share": rates.delivered,
            "control_contacted_share": rates.control_contacted,
            "lift_if_delivered": rates.lift_if_delivered.estimate,
            "lift_if_delivered_low": rates.lift_if_delivered.low,
            "lift_if_delivered_high": rates.lift_if_delivered.high,
        }
    return figures
