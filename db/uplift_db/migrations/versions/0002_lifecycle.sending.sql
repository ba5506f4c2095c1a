-- Functions that a view calls run with its reader's right to execute them, so any role with USAGE
-- on the schema can call these. They tell it nothing but campaign numbers: `_opt_outs_now` answers
-- only to a campaign's token, which no public view shows.

CREATE FUNCTION uplift._match_form(id text, id_match text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE id_match WHEN 'exact' THEN id COLLATE "C" ELSE lower(ltrim(id COLLATE "C", '0')) END;

CREATE FUNCTION uplift._role(arm int2, recommended int2) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN arm = 0 AND recommended = 0 THEN 'untreated'
    WHEN arm = 0 THEN 'holdout'
    WHEN arm = recommended THEN 'treated'
    ELSE 'explore'
END;

-- The clock is the statement's, not the transaction's, for a sender that never commits.
CREATE VIEW uplift._lists AS
SELECT campaign_id, program, campaign, model_id, arms, contacts, starts_at, token, id_match,
    state = 'published' AND closed_at IS NULL
        AND starts_at <= statement_timestamp() AND statement_timestamp() < send_until AS open
FROM uplift._campaigns JOIN uplift._program_state USING (program);

-- Every list that may still be sent, and each program's latest that has started. ROWS 1 keeps the
-- planned cost of `targeting` at that of one list, and so under the threshold for compiling it.
CREATE FUNCTION uplift._listed() RETURNS SETOF int
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1
BEGIN ATOMIC
    SELECT campaign_id FROM uplift._campaigns
    WHERE closed_at IS NULL AND (
        state = 'published' AND statement_timestamp() < send_until
        OR campaign_id IN (
            SELECT DISTINCT ON (program) campaign_id FROM uplift._campaigns
            WHERE send_until IS NOT NULL
                AND starts_at <= least(statement_timestamp(), closed_at)
            ORDER BY program, starts_at DESC, campaign_id DESC
        )
    );
END;

-- Campaigns that will never be listed again. It is declared IMMUTABLE so that the planner calls it
-- and leaves their partitions out of the plan. The set only grows, so an old plan is still right.
CREATE FUNCTION uplift._finished() RETURNS int[]
LANGUAGE sql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN ARRAY(
    SELECT campaign_id FROM uplift._campaigns
    WHERE state <> 'draft' AND NOT pruned AND campaign_id NOT IN (SELECT uplift._listed())
);

-- A list's opt-outs in their match form, or the problem that closes it. With a problem, `ids` holds
-- one NULL, which no id is NOT IN.
CREATE FUNCTION uplift._opt_outs_now(list_token uuid, OUT ids text[], OUT problem text)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET lock_timeout = '2s' SET jit = off
AS $$
DECLARE
    list record;
    live text[];
    found_now bigint;
BEGIN
    SELECT campaign_id, opt_outs_read_at, s.* INTO STRICT list
    FROM uplift._campaigns JOIN uplift._program_state s USING (program) WHERE token = list_token;
    IF list.opt_out_query IS NOT NULL THEN
        -- Rolling this block back gives up its lock on the user's table, and its settings.
        BEGIN
            PERFORM set_config('transaction_read_only', 'on', true);
            PERFORM set_config(key, value, true) FROM json_each_text(list.opt_out_settings);
            EXECUTE 'SELECT pg_catalog.array_agg(uplift._match_form(id, $1)) FROM '
                || list.opt_out_query INTO live USING list.id_match;
            RAISE SQLSTATE 'UPL00';
        EXCEPTION
            WHEN SQLSTATE 'UPL00' THEN
                found_now := coalesce(cardinality(live), 0);
                IF 2 * found_now < list.opt_outs_seen THEN
                    problem := format('they fell from %s to %s', list.opt_outs_seen, found_now);
                END IF;
            WHEN OTHERS THEN
                problem := 'they cannot be read: ' || SQLERRM;
        END;
    ELSIF list.has_opt_outs AND list.opt_outs_read_at < clock_timestamp() - interval '1 hour' THEN
        problem := 'their copy is over an hour old' || coalesce(': ' || list.opt_out_problem, '');
    END IF;
    ids := CASE WHEN problem IS NOT NULL THEN ARRAY[NULL] ELSE live || ARRAY(
        SELECT uplift._match_form(customer_id, list.id_match) FROM uplift._opt_outs
        WHERE campaign_id = list.campaign_id
    ) END;
END $$;

CREATE FUNCTION uplift.claim(program text, max_rows int DEFAULT 1000)
RETURNS TABLE (campaign text, customer_id text, arm text)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_sort = off
AS $$
DECLARE
    list record;
    opt_outs record;
    taken int;
BEGIN
    IF max_rows IS NULL OR max_rows < 0 THEN
        RAISE 'max_rows must be 0 or more, not %', coalesce(max_rows::text, 'NULL');
    ELSIF NOT EXISTS (SELECT FROM uplift._program_state s WHERE s.program = claim.program) THEN
        RAISE 'there is no program %', quote_nullable(program);
    END IF;
    FOR list IN
        SELECT * FROM uplift._lists l WHERE l.program = claim.program AND open
        ORDER BY starts_at, campaign_id
    LOOP
        EXIT WHEN max_rows = 0;
        -- Tells `cancel --unsent` of claims that are not committed yet.
        PERFORM pg_advisory_xact_lock_shared(hashtext('uplift claims'), list.campaign_id);
        CONTINUE WHEN NOT (SELECT open FROM uplift._lists WHERE campaign_id = list.campaign_id);
        opt_outs := uplift._opt_outs_now(list.token);
        IF opt_outs.problem IS NOT NULL THEN
            RAISE WARNING 'the list % is closed; see uplift status', quote_literal(list.campaign);
            CONTINUE;
        END IF;
        -- OFFSET 0 hides the array's size from the planner, which would not hash a large one.
        RETURN QUERY EXECUTE format(
            $claim$
            WITH claimed AS (
                UPDATE uplift._assignments_%1$s SET claimed_at = clock_timestamp()
                WHERE ctid = ANY (ARRAY(
                    SELECT ctid FROM uplift._assignments_%1$s
                    WHERE claimed_at IS NULL AND arm >= %2$s AND $1[arm + 1]
                        AND uplift._match_form(customer_id, $2)
                            NOT IN (SELECT unnest(ids) FROM (SELECT $3 AS ids OFFSET 0) hidden)
                    ORDER BY rank LIMIT $4 FOR UPDATE SKIP LOCKED
                ))
                RETURNING customer_id, arm, rank
            )
            SELECT $5, customer_id, $6[arm + 1] FROM claimed ORDER BY rank
            $claim$,
            list.campaign_id, (NOT list.contacts[1])::int
        ) USING list.contacts, list.id_match, opt_outs.ids, max_rows, list.campaign, list.arms;
        GET DIAGNOSTICS taken = ROW_COUNT;
        max_rows := max_rows - taken;
    END LOOP;
END $$;
REVOKE EXECUTE ON FUNCTION uplift.claim FROM PUBLIC;
COMMENT ON FUNCTION uplift.claim IS
    'Sendable rows that nobody has claimed, best first, marked in the caller''s transaction.';
-- In case this server's default privileges withhold it.
GRANT EXECUTE ON FUNCTION uplift._match_form, uplift._listed, uplift._finished,
    uplift._opt_outs_now, uplift._segment, uplift._role TO PUBLIC;
