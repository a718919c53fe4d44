--
-- Accounting dates
--
-- The statistics may be from before an import, and then every index on an account looks as good
-- as the one on its dates.  So these functions order by the date, and forbid sorting.
--

CREATE OR REPLACE FUNCTION idem.close_period(book text, until timestamptz)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_close_period';
COMMENT ON FUNCTION idem.close_period IS 'reject postings dated before a time; false if that period is closed already';

-- Returns {account: the page of its last committed entry} for the book's busy accounts.
CREATE OR REPLACE FUNCTION idem._get_busy_pages(book text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(account, (greatest(position, 1) - 1) / @ENTRIES_PER_PAGE@ + 1)
            FROM (SELECT s.account, max(s.position) AS position
                  FROM (SELECT s.account, s.position FROM idem.stripe_store s WHERE s.book = $1
                        UNION ALL
                        SELECT a.account, a.entries + a.page_offset FROM idem.account_store a
                        WHERE a.book = $1 AND a.busy_since IS NOT NULL) AS s
                  GROUP BY s.account) AS positions);
END
$$;

-- Adds a row for each account with entries in the period, from its last such row.  An entry that
-- is not visible yet is on or after the page in busy_pages, or else the last visible page.
CREATE OR REPLACE FUNCTION idem._insert_period_balances(
    book text, until timestamptz, busy_pages jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_sort = off AS $$
#variable_conflict use_column
BEGIN
    INSERT INTO idem.period_store
    SELECT a.book, a.account, $2,
           coalesce(previous.balance, 0) + coalesce(dated.amount, 0) + coalesce(paged.amount, 0),
           coalesce(paged.last_page, 0),
           coalesce(paged.later, '{}') + multirange(int4range(
               coalesce(($3 -> a.account)::int, paged.reached, lower(previous.pages), 1), NULL))
    FROM idem.account_store a
    LEFT JOIN LATERAL (SELECT * FROM idem.period_store p WHERE p.book = $1 AND p.account = a.account
                       ORDER BY until DESC LIMIT 1) AS previous ON true,
    LATERAL (SELECT sum(amount) AS amount
             FROM (SELECT amount FROM idem._entries e
                   WHERE e.book = $1 AND e.account = a.account
                     AND dated_at >= coalesce(previous.until, '-infinity') AND dated_at < $2
                   ORDER BY dated_at) AS e) AS dated,
    LATERAL (SELECT sum(amount) FILTER (WHERE closing) AS amount,
                    max(page) FILTER (WHERE closing) AS last_page,
                    range_agg(DISTINCT int4range(page, page + 1)) FILTER (WHERE undated_at >= $2) AS later,
                    max(page) AS reached
             FROM unnest(coalesce(previous.pages, '{[1,)}')) AS r,
             LATERAL (SELECT page, amount, undated_at,
                             undated_at >= coalesce(previous.until, '-infinity') AND undated_at < $2 AS closing
                      FROM idem._entries e
                      WHERE e.book = $1 AND e.account = a.account
                        AND page >= lower(r) AND page <= coalesce(upper(r) - 1, 2147483647)
                      ORDER BY page) AS e) AS paged
    WHERE a.book = $1 AND (dated.amount IS NOT NULL OR paged.amount IS NOT NULL);
    RETURN true;
END
$$;

-- Returns a page of an account after which no entry has a posted_at before "until", or NULL.
-- The pages of an account that was never busy are in order of time, so this doubles its distance
-- from first_page until it reads a later entry.
CREATE OR REPLACE FUNCTION idem._find_page_by_search(
    book text, account text, first_page int, last_page int, until timestamptz) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    distance bigint := 1;
    probed_page int;
BEGIN
    WHILE first_page + distance < last_page LOOP
        probed_page := first_page + distance;
        IF (SELECT e.posted_at FROM idem._entries e
            WHERE e.book = $1 AND e.account = $2 AND e.page >= probed_page
            ORDER BY e.page LIMIT 1) >= until THEN
            RETURN probed_page;
        END IF;
        distance := 2 * distance;
    END LOOP;
    RETURN NULL;
END
$$;

-- The same for a busy account, whose pages are only nearly in order of time.  This reads the
-- postings of all books from "since" to "until", and gives up after max_rows of them.
CREATE OR REPLACE FUNCTION idem._find_page_by_time(
    book text, account text, since timestamptz, until timestamptz, max_rows bigint) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF idem._is_distributed('idem.posting_store') THEN
        RETURN NULL;    -- the query would read every shard
    END IF;
    RETURN (SELECT CASE WHEN count(*) < max_rows THEN coalesce(max(page), 0) END
            FROM (SELECT CASE WHEN p.book <> $1 THEN NULL
                              WHEN p.from_account = $2 THEN p.from_page
                              WHEN p.to_account = $2 THEN p.to_page END AS page
                  FROM idem.posting_store p WHERE p.posted_at >= since AND p.posted_at < until
                  ORDER BY p.posted_at LIMIT max_rows) AS postings);
END
$$;

-- The balance at the end of the last closed period before "at", plus the entries since.  A
-- period's row never changes, so only the sum needs one snapshot, even on Citus.
CREATE OR REPLACE FUNCTION idem.balance_at(book text, account text, at timestamptz) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off SET jit = off
AS $$
#variable_conflict use_column
DECLARE
    previous record;
    since timestamptz;
    was_busy boolean;
    first_page int;
    newest_page int;
    final_page int;
BEGIN
    PERFORM idem._check_name($1, 'book'), idem._check_name($2, 'account');
    IF $3 IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'at of idem.balance_at() must not be null', HINT = 'Pass a value for at.';
    END IF;
    SELECT page_offset IS NOT NULL INTO was_busy FROM idem.account_store
    WHERE book = $1 AND account = $2;
    IF NOT FOUND THEN
        RAISE SQLSTATE '23I11' USING
            MESSAGE = 'transfer_refused: unknown account in idem.balance_at()',
            DETAIL = format('Book %s has no account %s.', to_json($1), to_json($2)),
            HINT = 'Open it with idem.open_account().';
    END IF;

    SELECT until, balance, pages INTO previous FROM idem.period_store
    WHERE book = $1 AND account = $2 AND until <= $3 ORDER BY until DESC LIMIT 1;
    since := coalesce(previous.until, '-infinity');
    IF since = $3 THEN
        RETURN coalesce(previous.balance, 0);
    END IF;

    SELECT last_page INTO final_page FROM idem.period_store
    WHERE book = $1 AND account = $2 AND until > $3 ORDER BY until LIMIT 1;

    -- Unless the time is the present, skip the later pages of its period.
    first_page := coalesce(lower(previous.pages), 1);
    IF $3 < statement_timestamp() THEN
        newest_page := coalesce(final_page, (
            SELECT page FROM idem._entries WHERE book = $1 AND account = $2 AND page > 0
            ORDER BY page DESC LIMIT 1));
        IF newest_page > first_page + 1 AND was_busy THEN
            final_page := least(final_page, idem._find_page_by_time(
                $1, $2, since, $3, (newest_page - first_page) * @ENTRIES_PER_PAGE@::bigint));
        ELSIF newest_page > first_page + 1 THEN
            final_page := least(final_page,
                                idem._find_page_by_search($1, $2, first_page, newest_page, $3));
        END IF;
    END IF;

    RETURN coalesce(previous.balance, 0) + (
        SELECT coalesce(sum(amount), 0)
        FROM ((SELECT amount FROM idem._entries
               WHERE book = $1 AND account = $2 AND dated_at >= since AND dated_at < $3 ORDER BY dated_at)
              UNION ALL
              SELECT amount
              FROM unnest(coalesce(previous.pages, '{[1,)}')) AS r,
              LATERAL (SELECT amount FROM idem._entries
                       WHERE book = $1 AND account = $2 AND undated_at >= since AND undated_at < $3
                         AND page >= lower(r) AND page <= least(upper(r) - 1, final_page, 2147483647)
                       ORDER BY page) AS paged) AS since_then);
END
$$;
COMMENT ON FUNCTION idem.balance_at IS 'the sum of an account''s entries that took effect before a time';
