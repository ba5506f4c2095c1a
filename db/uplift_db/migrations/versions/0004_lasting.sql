ALTER TABLE uplift._models ADD side_effects bytea, ADD later_shares json NOT NULL DEFAULT '{}';
ALTER TABLE uplift._campaigns ADD later_shares float8[] NOT NULL DEFAULT '{}';
ALTER TABLE uplift._reviews ADD followed boolean NOT NULL DEFAULT false, ADD follow_up bytea;

CREATE TABLE uplift._review_outcomes (
    campaign_id int REFERENCES uplift._reviews ON DELETE CASCADE,
    outcome text,
    value float8 NOT NULL,
    predicted_lift float8,
    realized_lift float8,
    lift_low float8,
    lift_high float8,
    realized_outcome float8,
    outcome_se float8,
    worse boolean NOT NULL,
    PRIMARY KEY (campaign_id, outcome)
);

CREATE TABLE uplift._review_arms (
    campaign_id int REFERENCES uplift._reviews ON DELETE CASCADE,
    arm text,
    worth float8 NOT NULL,  -- of its extra outcomes in the window
    later_share float8,
    later_share_se float8,
    PRIMARY KEY (campaign_id, arm)
);

CREATE VIEW uplift.review_outcomes AS
SELECT program, campaign, starts_at, o.outcome,
    CASE WHEN o.outcome IN ('outcome', 'follow_up') THEN o.outcome ELSE 'side_effect' END AS kind,
    o.predicted_lift, o.realized_lift, o.lift_low, o.lift_high, o.realized_outcome, o.outcome_se,
    o.value, o.worse, counts AS counted
FROM (
    SELECT * FROM uplift._review_outcomes
    UNION ALL
    SELECT campaign_id, 'outcome', (definition -> 'outcome' ->> 'value')::float8, predicted_lift,
        realized_lift, lift_low, lift_high, realized_outcome, outcome_se, verdict = 'below'
    FROM uplift._reviews JOIN uplift._campaigns USING (campaign_id)
    JOIN uplift._programs USING (program, program_version)
) o
JOIN uplift._campaigns USING (campaign_id);

-- The 1 stands for knowing that a share is rarely beyond the whole lift.
CREATE VIEW uplift.follow_ups AS
SELECT program, arm, count(*) AS n_follow_ups,
    sum(share / se ^ 2) / (1 + sum(1 / se ^ 2)) AS later_share,
    1 / sqrt(1 + sum(1 / se ^ 2)) AS later_share_se
FROM (
    SELECT program, arm, later_share AS share, later_share_se AS se
    FROM uplift._review_arms JOIN uplift._campaigns USING (campaign_id)
    WHERE counts AND later_share NOTNULL
    UNION ALL
    SELECT program, key, (value ->> 0)::float8, (value ->> 1)::float8
    FROM uplift._models, json_each(later_shares) WHERE live
) found
GROUP BY program, arm;

CREATE VIEW uplift._later AS
SELECT program, campaign, arm, worth * f.later_share AS profit, worth * f.later_share_se AS se
FROM uplift._review_arms JOIN uplift._campaigns USING (campaign_id)
JOIN uplift.follow_ups f USING (program, arm)
WHERE counts;

-- An arm's campaigns share one error, so theirs add up before they are squared.
CREATE OR REPLACE VIEW uplift.impact AS
SELECT program, n_campaigns, incremental_outcome, outcome_low, outcome_high,
    incremental_profit, profit_low, profit_high, lasting AS lasting_profit,
    lasting - reach AS lasting_low, lasting + reach AS lasting_high
FROM (SELECT DISTINCT ON (program) * FROM uplift._running_impact ORDER BY program, n_campaigns DESC) i
CROSS JOIN LATERAL (
    SELECT incremental_profit + sum(profit) AS lasting,
        sqrt((profit_high - incremental_profit) ^ 2 + sum((1.959963984540054 * se) ^ 2)) AS reach
    FROM (
        SELECT sum(profit) AS profit, sum(se) AS se FROM uplift._later l
        WHERE l.program = i.program GROUP BY arm
    ) arms
) later;

ALTER TABLE uplift._scores ADD reach real;

CREATE OR REPLACE VIEW uplift.scores AS
SELECT r.program, s.customer_id, r.arms[s.arm + 1] AS arm, s.uplift::float8, s.baseline::float8,
    s.expected_profit::float8, uplift._segment(s.segment) AS segment, r.model_id, r.scored_at,
    s.uplift::float8 - s.reach AS uplift_low, s.uplift::float8 + s.reach AS uplift_high
FROM uplift._score_runs r
CROSS JOIN LATERAL (SELECT *, clock_timestamp() FROM uplift._scores s WHERE s.run_id = r.run_id) s;

-- Warnings that cannot be worked out again from what else is stored.
CREATE TABLE uplift._notices (name text, subject text, message text NOT NULL, PRIMARY KEY (name, subject));
