"""The store's tables, as the migrations leave them. A test holds the two equal."""

import math
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

metadata = sa.MetaData(schema="uplift")


class _Figure(sa.TypeDecorator[float]):
    """A float that is NULL where it is not estimable."""

    impl = sa.Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: sa.Dialect) -> float | None:
        return None if value is None or math.isnan(value) else float(value)


_TYPES: dict[str, Any] = {
    "int": sa.Integer,
    "bigint": sa.BigInteger,
    "figure": _Figure,
    "text": sa.Text,
    "bool": sa.Boolean,
    "time": sa.DateTime(timezone=True),
    "bytes": sa.LargeBinary,
    "json": sa.JSON(none_as_null=True),
    "uuid": sa.Uuid(as_uuid=False),
    "ints": ARRAY(sa.Integer),
    "bigints": ARRAY(sa.BigInteger),
    "figures": ARRAY(sa.Double),
    "texts": ARRAY(sa.Text),
    "bools": ARRAY(sa.Boolean),
}


def _table(name: str, **names_by_type: str) -> sa.Table:
    columns = [
        sa.Column(column, _TYPES[kind])
        for kind, names in names_by_type.items()
        for column in names.split()
    ]
    return sa.Table(name, metadata, *columns)


programs = _table(
    "_programs", text="program", int="program_version format", json="definition", time="applied_at"
)
program_state = _table(
    "_program_state",
    text="program id_match opt_out_query opt_out_problem",
    bool="has_opt_outs",
    bigint="opt_outs_seen erasures",
    json="opt_out_settings",
)
models = _table(
    "_models",
    int="model_id program_version n_rows since_campaign",
    text="program learner package_version",
    bool="live promoted proven",
    time="trained_at",
    figure="qini qini_low qini_high history_mean",
    texts="notes date_features",
    ints="seen_reviews",
    uuid="flow_run_id",
    bytes="payload side_effects",
    json="later_shares",
)
rules = _table(
    "_rules",
    int="model_id rule n",
    text="description where_clause",
    figure="share lift lift_low lift_high",
)
score_runs = _table(
    "_score_runs",
    int="run_id model_id",
    text="program",
    texts="arms",
    time="scored_at",
    bytes="payload",
)
campaigns = _table(
    "_campaigns",
    int="campaign_id program_version model_id portfolio_version wave waves n_audience "
    "n_to_send erased",
    text="program campaign state origin invalid_reason held_reason void_reason "
    "package_version portfolio",
    texts="arms channels",
    bools="contacts",
    time="created_at as_of starts_at ends_at busy_until send_until closed_at opt_outs_read_at",
    figure="budget contact_cost expected_cost predicted_profit prediction_se",
    bool="yes_no estimated rehearsal pruned counts learnable",
    bigints="erased_keys",
    figures="later_shares",
    bytes="payload inputs",
    uuid="flow_run_id token",
)
chunks = _table("_chunks", int="campaign_id position", text="kind", bytes="data")
opt_outs = _table("_opt_outs", int="campaign_id", text="customer_id")
reviews = _table(
    "_reviews",
    int="campaign_id review_id n",
    text="verdict reason",
    figure="""
        predicted_lift realized_lift lift_low lift_high realized_outcome outcome_se
        realized_profit profit_se slope slope_low slope_high sent_share delivered_share
        control_contacted_share lift_if_delivered lift_if_delivered_low lift_if_delivered_high
        unbounded_lift realized_cost
    """,
    bool="shifted maybe_unsent followed",
    time="reviewed_at",
    uuid="flow_run_id",
    bytes="payload follow_up",
)
review_outcomes = _table(
    "_review_outcomes",
    int="campaign_id",
    text="outcome",
    figure="value predicted_lift realized_lift lift_low lift_high realized_outcome outcome_se",
    bool="worse",
)
review_arms = _table(
    "_review_arms", int="campaign_id", text="arm", figure="worth later_share later_share_se"
)
review_groups = _table(
    "_review_groups",
    int="campaign_id n n_treated n_control",
    text="dimension value",
    figure="predicted_lift realized_lift lift_low lift_high",
)
review_policies = _table(
    "_review_policies",
    int="campaign_id",
    text="policy",
    figure="profit profit_low profit_high gain gain_low gain_high",
)
portfolios = _table(
    "_portfolios",
    text="portfolio",
    int="portfolio_version format",
    json="definition",
    time="applied_at",
)
portfolio_impact = _table(
    "_portfolio_impact",
    text="portfolio",
    time="period_start period_end counted_until",
    figure="incremental_outcome outcome_low outcome_high cost "
    "incremental_profit profit_low profit_high",
)
notices = _table("_notices", text="name subject message")
outbox = _table(
    "_outbox",
    uuid="event_id flow_run_id",
    text="name program",
    json="payload",
    time="occurred_at sent_at",
)


def next_id(connection: sa.Connection, column: sa.ColumnElement[int]) -> int:
    """The next value of an identity column, for rows that must know it before they are stored."""
    sequence = sa.func.pg_get_serial_sequence(column.table.fullname, column.name)
    return int(connection.execute(sa.select(sa.func.nextval(sequence))).scalar_one())
