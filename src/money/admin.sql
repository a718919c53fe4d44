--
-- The part of trace() and redact() that covers money
--

CREATE OR REPLACE VIEW idem._money_trace (at, scope, key, event, detail, n) AS
SELECT posted_at, book, key,
       CASE kind WHEN 't' THEN 'transfer' WHEN 'p' THEN 'post' WHEN 'h' THEN 'hold'
                 WHEN 'c' THEN 'capture' WHEN 'r' THEN 'refund' WHEN 's' THEN 'sweep'
                 WHEN 'j' THEN 'adjust_hold' WHEN 'a' THEN 'alter_account' END,
       CASE kind WHEN 'a' THEN from_account
            ELSE amount || ' from ' || from_account || ' to ' || to_account || coalesce(', of ' || origin, '') END,
       leg::int
FROM idem.posting_store;

-- Returns the keys of a book, or of one account, that may have metadata other than the marker.
-- Only a key's first leg has metadata, but the account may be in a later leg only.
--
-- No plan depends on the statistics: plans are generic, and only an account's own index returns
-- the order of its pages.  Citus has no generic plan for a UNION.
CREATE OR REPLACE FUNCTION idem._find_keys_to_redact(book text, account text, marker jsonb)
RETURNS SETOF text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    IF $2 IS NULL THEN
        RETURN QUERY SELECT p.key FROM idem.posting_store p WHERE p.book = $1 AND p.metadata <> $3;
        RETURN;
    END IF;
    RETURN QUERY SELECT p.key FROM idem.posting_store p
                 WHERE p.book = $1 AND p.from_account = $2 AND (p.metadata <> $3 OR p.leg > 1)
                 ORDER BY p.from_page;
    RETURN QUERY SELECT p.key FROM idem.posting_store p
                 WHERE p.book = $1 AND p.to_account = $2 AND (p.metadata <> $3 OR p.leg > 1)
                 ORDER BY p.to_page;
END
$$;

-- Replaces metadata with a marker that retries are not compared with, and returns the row count.
-- Rows are locked in the order of book.c: accounts and then postings, each in byte order.
CREATE OR REPLACE FUNCTION idem._redact_money(book text, key text, account text) RETURNS bigint
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    marker jsonb := '{"redacted": true}';
    account_names text[] := array_remove(ARRAY[$3], NULL);
    row_count bigint := 0;
    account_name text;
    posting_key text;
BEGIN
    IF $2 IS NULL AND $3 IS NULL THEN
        SELECT coalesce(array_agg(a.account ORDER BY a.account), '{}') INTO account_names
        FROM idem.account_store a WHERE a.book = $1 AND a.metadata <> marker;
    END IF;
    FOREACH account_name IN ARRAY account_names LOOP
        UPDATE idem.account_store a SET metadata = marker
        WHERE a.book = $1 AND a.account = account_name AND a.metadata <> marker;
        row_count := row_count + FOUND::int;
    END LOOP;

    FOR posting_key IN
        SELECT k COLLATE "C" FROM idem._find_keys_to_redact($1, $3, marker) AS k WHERE $2 IS NULL
        UNION
        SELECT $2 WHERE $2 IS NOT NULL
        ORDER BY 1
    LOOP
        UPDATE idem.posting_store p SET metadata = marker
        WHERE p.key = posting_key AND p.book = $1 AND p.leg = 1 AND p.metadata <> marker;
        row_count := row_count + FOUND::int;
    END LOOP;
    RETURN row_count;
END
$$;
