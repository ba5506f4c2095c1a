-- Replaced, never dropped: users' grants and views stand on these.

-- A volatile column keeps each lateral subquery from being flattened, so only the campaign's
-- partition is read. Unlike OFFSET 0, it lets a filter on the customer through to the index.
CREATE OR REPLACE VIEW uplift.assignments AS
SELECT c.program, c.campaign, c.starts_at, a.customer_id, c.arms[a.arm + 1] AS arm,
    c.arms[a.recommended_arm + 1] AS recommended_arm, uplift._role(a.arm, a.recommended_arm) AS role,
    a.probability, a.uplift::float8, a.baseline::float8, a.expected_profit::float8,
    uplift._segment(a.segment) AS segment, a.rank, c.model_id, a.claimed_at
FROM uplift._campaigns c
CROSS JOIN LATERAL (
    SELECT *, clock_timestamp() FROM uplift._assignments a WHERE a.campaign_id = c.campaign_id
) a
WHERE NOT c.pruned;

-- The opt-outs depend on the list alone, so they are read and hashed once for each.
CREATE OR REPLACE VIEW uplift.targeting AS
SELECT l.program, l.campaign, l.starts_at, a.customer_id, l.arms[a.arm + 1] AS arm,
    l.arms[a.recommended_arm + 1] AS recommended_arm, uplift._role(a.arm, a.recommended_arm) AS role,
    a.probability, a.uplift::float8, a.baseline::float8, a.expected_profit::float8,
    uplift._segment(a.segment) AS segment, a.rank, l.model_id, a.send, a.claimed_at
FROM uplift._listed() listed (campaign_id)
JOIN uplift._lists l USING (campaign_id)
CROSS JOIN LATERAL (
    SELECT *, clock_timestamp(), CASE WHEN l.open AND l.contacts[a.arm + 1] THEN coalesce(
        uplift._match_form(a.customer_id, l.id_match)
            NOT IN (SELECT unnest(ids) FROM uplift._opt_outs_now(l.token)),
        false
    ) ELSE false END AS send
    FROM uplift._assignments a
    WHERE a.campaign_id = l.campaign_id AND a.campaign_id <> ALL (uplift._finished())
) a;
DROP VIEW uplift._decisions, uplift._latest;

CREATE OR REPLACE VIEW uplift.models AS
SELECT program, program_version, model_id, live, learner, trained_at, n_rows, qini, qini_low,
    qini_high, notes, package_version, flow_run_id, proven
FROM uplift._models;

CREATE OR REPLACE VIEW uplift.campaigns AS
SELECT program, program_version, campaign, model_id,
    CASE WHEN state IN ('stopped', 'withdrawn') THEN 'cancelled' ELSE state END AS status,
    created_at, starts_at, ends_at, n_audience, n_to_send, contact_cost, expected_cost,
    predicted_profit, origin, budget, send_until, package_version, flow_run_id,
    state, wave + 1 AS wave, rehearsal, held_reason, void_reason
FROM uplift._campaigns;

CREATE OR REPLACE VIEW uplift.reviews AS
SELECT c.program, c.campaign, verdict, reason, predicted_lift, realized_lift, lift_low, lift_high,
    realized_profit, profit_se, slope, slope_low, slope_high, n, c.predicted_profit,
    realized_outcome, outcome_se, shifted, c.starts_at, reviewed_at, r.flow_run_id,
    sent_share, delivered_share, control_contacted_share, lift_if_delivered,
    c.learnable AS learned_from, c.void_reason, lift_if_delivered_low, lift_if_delivered_high,
    unbounded_lift, c.counts AS counted
FROM uplift._reviews r JOIN uplift._campaigns c USING (campaign_id);

CREATE OR REPLACE VIEW uplift._running_impact AS
SELECT program, campaign, starts_at, n_campaigns,
    outcome AS incremental_outcome, outcome - outcome_reach AS outcome_low,
    outcome + outcome_reach AS outcome_high,
    profit AS incremental_profit, profit - profit_reach AS profit_low,
    profit + profit_reach AS profit_high
FROM (
    SELECT program, campaign, starts_at, count(*) OVER so_far AS n_campaigns,
        sum(realized_outcome) OVER so_far AS outcome,
        1.959963984540054 * sqrt(sum(outcome_se ^ 2) OVER so_far) AS outcome_reach,
        sum(realized_profit) OVER so_far AS profit,
        1.959963984540054 * sqrt(sum(profit_se ^ 2) OVER so_far) AS profit_reach
    FROM uplift._reviews JOIN uplift._campaigns USING (campaign_id)
    WHERE counts AND realized_profit IS NOT NULL
    WINDOW so_far AS (PARTITION BY program ORDER BY starts_at, campaign_id)
) totals;
