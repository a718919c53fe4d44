--
-- Checking a book
--

-- One statement, so one snapshot: it can run beside live traffic.  Sums are numeric, so that no
-- corruption can overflow them.  It reads all of a book, so only hash joins are allowed: on a low
-- estimate, a nested loop or a merge join on the book alone would take quadratic time.
CREATE OR REPLACE FUNCTION idem.verify(INOUT book text = NULL, OUT account text, OUT problem text)
RETURNS SETOF record LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_nestloop = off SET enable_mergejoin = off AS $$
#variable_conflict use_column
DECLARE
    one text;
BEGIN
    PERFORM idem._check_name(coalesce($1, 'all'), 'book');

    -- Citus has one snapshot only for a statement that stays within one shard.
    IF $1 IS NULL AND idem._is_distributed('idem.account_store') THEN
        FOR one IN SELECT book FROM idem.account_store UNION SELECT book FROM idem.posting_store
                   UNION SELECT book FROM idem.hold_store UNION SELECT book FROM idem.refund_store
                   UNION SELECT book FROM idem.stripe_store UNION SELECT book FROM idem.period_store
                   ORDER BY 1
        LOOP
            RETURN QUERY SELECT * FROM idem.verify(one);
        END LOOP;
        RETURN;
    END IF;

    RETURN QUERY
    WITH postings AS NOT MATERIALIZED (SELECT * FROM idem.posting_store WHERE $1 IS NULL OR book = $1),
    holds AS NOT MATERIALIZED (SELECT * FROM idem.hold_store WHERE $1 IS NULL OR book = $1),
    refunds AS NOT MATERIALIZED (SELECT * FROM idem.refund_store WHERE $1 IS NULL OR book = $1),
    changes AS NOT MATERIALIZED (SELECT * FROM idem.account_change_store WHERE $1 IS NULL OR book = $1),
    periods AS NOT MATERIALIZED (SELECT * FROM idem.period_store WHERE $1 IS NULL OR book = $1),
    books AS NOT MATERIALIZED (SELECT * FROM idem.book_store WHERE $1 IS NULL OR book = $1),
    accounts AS (
        SELECT book, account, currency, min_balance, max_balance, state, held, next_expiry, incoming, page_offset,
               busy_since IS NOT NULL AS busy, coalesce(s.stripes, 0) AS stripes,
               a.balance + coalesce(s.balance, 0) AS balance, a.entries + coalesce(s.entries, 0) AS entries,
               a.changed_at, greatest(a.changed_at, s.changed_at) AS last_change
        FROM (SELECT * FROM idem.account_store WHERE $1 IS NULL OR book = $1) AS a
        LEFT JOIN (SELECT book, account, count(*) AS stripes, sum(balance) AS balance, sum(entries) AS entries,
                          max(changed_at) AS changed_at
                   FROM idem.stripe_store WHERE $1 IS NULL OR book = $1 GROUP BY book, account) AS s
        USING (book, account)),
    moves AS NOT MATERIALIZED (SELECT * FROM postings WHERE kind NOT IN ('h', 'j', 'a') AND amount <> 0),
    sides AS NOT MATERIALIZED (
        SELECT book, from_account AS account, posted_at, effective_at, amount,
               @REPLAY_DEBIT@ + CASE WHEN kind = 'c' THEN @REPLAY_CAPTURE@ ELSE 0 END
                 + CASE WHEN overdraw THEN @REPLAY_OVERDRAW@ ELSE 0 END AS flags,
               from_page AS page, from_balance AS balance
        FROM moves
        UNION ALL
        SELECT book, to_account, posted_at, effective_at, amount,
               CASE WHEN kind = 'c' THEN @REPLAY_CAPTURE@ ELSE 0 END, to_page, to_balance
        FROM moves),
    events AS (
        SELECT book, account, posted_at AS at, amount, flags, page, balance,
               NULL::bigint AS min_balance, NULL::bigint AS max_balance
        FROM sides
        UNION ALL
        SELECT book, account, until, NULL,
               @REPLAY_BUSY@ * busy::int + CASE state WHEN 'frozen' THEN @REPLAY_FROZEN@
                                        WHEN 'closed' THEN @REPLAY_CLOSED@ ELSE 0 END,
               NULL, NULL, min_balance, max_balance
        FROM (SELECT book, account, changed_at, old_min_balance, old_max_balance, old_state, old_busy
              FROM changes
              UNION ALL
              SELECT book, account, 'infinity', min_balance, max_balance, state, busy FROM accounts)
             AS versions (book, account, until, min_balance, max_balance, state, busy)
        ORDER BY at),
    -- Sorting by time alone is several times faster than by account.  A hash aggregate keeps that
    -- order, and is the only way to group by an xid, which has no sort order.
    replayed AS (
        SELECT book, account, wrapped_balance + wrap_count * 18446744073709551616 AS balance, r.*
        FROM (SELECT book, account,
                     idem._replay(at, amount, flags, page, balance, min_balance, max_balance) AS replay
              FROM events GROUP BY book, account, CASE WHEN at IS NULL THEN xid '0' END) AS replays,
             idem._read_replay(replay) AS r
        WHERE entries > 0 OR altered),
    open_holds AS (
        SELECT book, account, sum(amount) AS held, min(expires_at) AS next_expiry
        FROM holds WHERE state = 'open' GROUP BY book, account),
    awaited AS (
        SELECT book, a.account, sum(h.amount) AS incoming
        FROM holds h JOIN postings p USING (book, key) JOIN accounts a USING (book)
        WHERE h.state = 'open' AND a.account = p.to_account AND (h.expires_at > a.changed_at) IS NOT FALSE
        GROUP BY book, a.account),
    hold_calls AS (
        SELECT book, origin AS key, count(*) FILTER (WHERE kind = 'c' AND partial IS NULL) AS finals,
               sum(amount) FILTER (WHERE kind = 'c' AND partial IS NULL) AS final_amount,
               coalesce(sum(amount) FILTER (WHERE kind = 'j'), 0) - coalesce(sum(amount) FILTER (WHERE partial), 0) AS change,
               min(from_account) AS from_account, min(to_account) AS to_account
        FROM postings WHERE kind IN ('c', 'j') GROUP BY book, origin),
    -- The last leg of a refund reverses the first of its origin.
    sent_back AS (
        SELECT book, origin AS key, legs + 1 - leg AS leg, sum(amount) AS amount,
               min(from_account) AS from_account, min(to_account) AS to_account
        FROM postings WHERE kind = 'r' GROUP BY 1, 2, 3),
    -- Each stored balance of a period, and the last one once more at the end of all closed periods.
    period_ends AS (
        SELECT book, account, until, balance FROM periods
        UNION ALL
        SELECT book, account, closed_until, coalesce(p.balance, 0)
        FROM accounts JOIN books USING (book)
        LEFT JOIN (SELECT DISTINCT ON (book, account) * FROM periods ORDER BY book, account, until DESC) AS p
        USING (book, account)),
    -- Each account's entries between two consecutive period ends of its book, dated at the first.
    -- The xid forces a hash aggregate here too.
    period_sums AS (
        SELECT book, account,
               coalesce(ends[width_bucket(coalesce(effective_at, posted_at), ends)], '-infinity') AS at,
               coalesce(sum(amount) FILTER (WHERE flags & @REPLAY_DEBIT@ = 0), 0)
               - coalesce(sum(amount) FILTER (WHERE flags & @REPLAY_DEBIT@ > 0), 0) AS amount
        FROM sides
        JOIN (SELECT book, array_agg(DISTINCT until ORDER BY until) AS ends, max(until) AS last_end
              FROM period_ends GROUP BY book) AS closed USING (book)
        WHERE coalesce(effective_at, posted_at) < last_end AND EXISTS (SELECT FROM period_ends)
        GROUP BY 1, 2, 3, CASE WHEN book IS NULL THEN xid '0' END),
    findings AS (
        SELECT book, account, ARRAY[
            CASE WHEN a.balance IS NULL THEN 'has entries or holds, but does not exist' END,
            CASE WHEN a.balance <> coalesce(r.balance, 0) THEN
                format('balance is %s, but its entries add up to %s', a.balance, coalesce(r.balance, 0)) END,
            CASE WHEN a.entries <> coalesce(r.entries, 0) THEN
                format('should have %s entries, but has %s', a.entries, coalesce(r.entries, 0)) END,
            CASE WHEN a.stripes <> @STRIPES@ * a.busy::int THEN
                format('should have %s stripes, but has %s', @STRIPES@ * a.busy::int, a.stripes) END,
            CASE WHEN r.wrong_at IS NOT NULL THEN
                format('the balance after the entry of %s is wrong', r.wrong_at) END,
            CASE WHEN r.unpaged_at IS NOT NULL OR r.misplaced_at IS NOT NULL AND a.page_offset IS NULL THEN
                format('the entry of %s is on the wrong page', coalesce(r.unpaged_at, r.misplaced_at)) END,
            CASE WHEN r.last_at > a.last_change THEN 'has an entry later than its last change' END,
            CASE WHEN a.held <> coalesce(h.held, 0) THEN
                format('held is %s, but its holds add up to %s', a.held, coalesce(h.held, 0)) END,
            CASE WHEN h.next_expiry < a.next_expiry THEN 'has a hold whose expiry would be missed' END,
            CASE WHEN a.max_balance IS NOT NULL AND coalesce(a.incoming, 0) < w.incoming THEN
                'has holds for it that its max_balance does not count' END,
            -- A new account is outside a limit that excludes zero through no fault.
            CASE WHEN r.violated_min_balance IS NOT NULL
                   OR (r.altered OR r.overdrew) IS NOT TRUE
                      AND a.balance - a.held < a.min_balance AND (a.min_balance <= 0 OR a.held > 0) THEN
                format('went below its min_balance of %s', coalesce(r.violated_min_balance, a.min_balance)) END,
            CASE WHEN r.violated_max_balance IS NOT NULL
                   OR r.altered IS NOT TRUE AND a.balance + coalesce(w.incoming, 0) > greatest(a.max_balance, 0)
                      AND a.max_balance IS NOT NULL THEN
                format('went above its max_balance of %s', coalesce(r.violated_max_balance, a.max_balance)) END,
            CASE WHEN r.violated_states & @REPLAY_CLOSED@ > 0 THEN 'moved money while closed'
                 WHEN r.violated_states & @REPLAY_FROZEN@ > 0 THEN 'moved money while frozen' END,
            CASE WHEN a.state = 'closed' AND (a.balance <> 0 OR a.held <> 0 OR w.incoming > 0) THEN
                'is closed, but not empty' END] AS problems
        FROM accounts a
        LEFT JOIN awaited w USING (book, account)
        FULL JOIN replayed r USING (book, account)
        FULL JOIN open_holds h USING (book, account)
        UNION ALL
        SELECT book, NULL, ARRAY[format('balances in %s add up to %s', to_json(currency), sum(balance))]
        FROM accounts GROUP BY book, currency HAVING sum(balance) <> 0
        UNION ALL
        SELECT book, from_account, ARRAY[format('key %s has an amount of %s', to_json(key), amount)]
        FROM postings WHERE amount < 0 AND kind <> 'j'
        UNION ALL
        SELECT p.book, p.from_account, ARRAY[format('key %s mixes currencies', to_json(p.key))]
        FROM postings p
        JOIN accounts f ON f.book = p.book AND f.account = p.from_account
        JOIN accounts t ON t.book = p.book AND t.account = p.to_account
        WHERE f.currency <> t.currency AND (SELECT min(currency) <> max(currency) FROM accounts)
        UNION ALL
        SELECT book, NULL, ARRAY[format('key %s has %s of its %s legs', to_json(key), count(*), max(legs))]
        FROM postings WHERE legs <> 1 OR leg <> 1 GROUP BY book, key HAVING count(*) <> max(legs)
        UNION ALL
        SELECT book, coalesce(c.account, p.from_account), ARRAY[format('change %s is not as it was made', to_json(key))]
        FROM changes c FULL JOIN (SELECT * FROM postings WHERE kind = 'a') AS p USING (book, key)
        WHERE (c.account, c.changed_at) IS DISTINCT FROM (p.from_account, p.posted_at)
        UNION ALL
        SELECT book, coalesce(p.from_account, h.account, c.from_account), ARRAY[
            CASE WHEN (h.account, coalesce(h.payee, p.to_account), h.amount)
                      IS DISTINCT FROM (p.from_account, p.to_account, p.amount + coalesce(c.change, 0)) THEN
                format('hold %s is not as it was placed', to_json(key)) END,
            CASE WHEN coalesce(c.finals, 0) <> ((h.state = 'captured' AND h.amount <> 0) IS TRUE)::int
                   OR coalesce(c.final_amount, 0) > p.amount + c.change
                   OR (c.from_account, c.to_account) <> (p.from_account, p.to_account) THEN
                format('hold %s does not agree with its captures', to_json(key)) END]
        FROM (SELECT * FROM postings WHERE kind = 'h') AS p
        FULL JOIN holds h USING (book, key)
        FULL JOIN hold_calls c USING (book, key)
        UNION ALL
        SELECT book, coalesce(p.to_account, f.from_account), ARRAY[
            format('key %s does not agree with its refunds', to_json(key))]
        FROM (SELECT book, key, leg, from_account, to_account, amount,
                     coalesce(by_leg[leg], CASE leg WHEN 1 THEN refunded ELSE amount END) AS refunded
              FROM refunds LEFT JOIN (SELECT * FROM postings WHERE kind IN ('t', 'p', 's', 'c')) AS legs
              USING (book, key)) AS p
        FULL JOIN sent_back f USING (book, key, leg)
        WHERE (p.refunded = f.amount AND f.amount <= p.amount
               AND (f.from_account, f.to_account) = (p.to_account, p.from_account)) IS NOT TRUE
        UNION ALL
        SELECT book, account, ARRAY[format('its balance at %s has changed since that period was closed', min(at))]
        FROM (SELECT *, coalesce(sum(amount) OVER (PARTITION BY book, account ORDER BY at, amount IS NOT NULL), 0) AS running
              FROM (SELECT book, account, until AS at, NULL AS amount, balance FROM period_ends
                    UNION ALL
                    SELECT book, account, at, amount, NULL FROM period_sums) AS events) AS summed
        WHERE balance <> running
        GROUP BY book, account)
    SELECT book, account, problem
    FROM findings, unnest(problems) AS problem
    WHERE problem IS NOT NULL
    ORDER BY book, account, problem COLLATE "C";
END
$$;
COMMENT ON FUNCTION idem.verify IS 'recompute a book from its postings, and list what is wrong';
