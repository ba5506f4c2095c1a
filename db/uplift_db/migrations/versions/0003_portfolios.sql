CREATE TABLE uplift._portfolios (
    portfolio text,
    portfolio_version int,
    definition json NOT NULL,
    format int NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (portfolio, portfolio_version)
);

CREATE TABLE uplift._portfolio_impact (
    portfolio text,
    period_start timestamptz,
    period_end timestamptz NOT NULL,
    counted_until timestamptz NOT NULL,
    incremental_outcome float8,
    outcome_low float8,
    outcome_high float8,
    cost float8 NOT NULL,
    incremental_profit float8,
    profit_low float8,
    profit_high float8,
    PRIMARY KEY (portfolio, period_start)
);

ALTER TABLE uplift._campaigns
    ADD channels text[] NOT NULL DEFAULT '{}', ADD portfolio text, ADD portfolio_version int;
ALTER TABLE uplift._reviews ADD realized_cost float8;
ALTER TABLE uplift._review_policies ADD gain float8, ADD gain_low float8, ADD gain_high float8;

CREATE OR REPLACE VIEW uplift.review_policies AS
SELECT c.program, c.campaign, policy, profit, profit_low, profit_high, gain, gain_low, gain_high
FROM uplift._review_policies JOIN uplift._campaigns c USING (campaign_id);

CREATE VIEW uplift.portfolios AS
SELECT portfolio, portfolio_version, applied_at, definition::jsonb FROM uplift._portfolios;

CREATE VIEW uplift.contacts AS
SELECT c.portfolio, c.program, c.campaign, c.starts_at, a.customer_id, c.arms[a.arm + 1] AS arm,
    c.channels[a.arm + 1] AS channel, a.claimed_at
FROM uplift._campaigns c
LEFT JOIN uplift._reviews r USING (campaign_id)
CROSS JOIN LATERAL (
    SELECT *, clock_timestamp() FROM uplift._assignments a WHERE a.campaign_id = c.campaign_id
) a
WHERE c.state NOT IN ('draft', 'withdrawn') AND c.origin <> 'backtest' AND NOT c.pruned
    AND NOT (c.rehearsal AND r.review_id NOTNULL AND r.sent_share ISNULL) AND c.contacts[a.arm + 1];

CREATE VIEW uplift.spend AS
SELECT portfolio, program, campaign, starts_at, budget, expected_cost AS planned_cost, realized_cost
FROM uplift._campaigns LEFT JOIN uplift._reviews USING (campaign_id)
WHERE state NOT IN ('draft', 'withdrawn') AND origin <> 'backtest'
    AND NOT (rehearsal AND review_id NOTNULL AND sent_share ISNULL);

CREATE VIEW uplift.portfolio_impact AS
SELECT i.*, own.*
FROM uplift._portfolio_impact i
CROSS JOIN LATERAL (
    SELECT count(*) AS n_reviewed, sum(realized_profit) AS programs_profit
    FROM uplift._reviews JOIN uplift._campaigns c USING (campaign_id)
    WHERE counts AND c.portfolio = i.portfolio
        AND starts_at >= period_start AND starts_at < period_end
) own;
