--
-- What is wrong, in one view
--
-- It is polled, so no part reads finished rows in proportion to their number.  Each feature
-- defines its rows as a view _FEATURE_health, with a bounded number of subjects.
--

CREATE OR REPLACE FUNCTION idem._no_worker_since() RETURNS timestamptz
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_no_worker_since';

-- Estimates from some 100 pages how many rows clean-up should have deleted by now.
-- That shows a lag whatever its cause.  The worker rests longer after a larger table.
CREATE OR REPLACE FUNCTION idem._overdue_rows(tbl regclass, OUT count bigint, OUT since timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
DECLARE
    pages float8;
    share float8;
BEGIN
    IF idem._is_distributed(tbl) THEN
        pages := citus_relation_size(tbl);
    ELSE
        pages := (SELECT sum(pg_relation_size(heap::regclass)) FROM idem._heaps(tbl));
    END IF;
    pages := pages / current_setting('block_size')::int;
    share := 100 / greatest(pages, 100);

    EXECUTE format('SELECT count(*) / $1, min(keep_until) FROM %s TABLESAMPLE SYSTEM (%s)
                    WHERE keep_until BETWEEN ''epoch'' AND $2', tbl, 100 * share)
    INTO count, since
    USING share, clock_timestamp() - interval '10 minutes' - pages * interval '5 ms'
                 - 2 * current_setting('idem.cleanup_interval')::interval;
EXCEPTION WHEN lock_not_available THEN
END
$$;

-- SECURITY DEFINER, because Citus would check the tables under a view against the caller.
CREATE OR REPLACE FUNCTION idem._health(
    OUT problem text, OUT severity text, OUT subject text, OUT count bigint, OUT since timestamptz, OUT hint text)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT * FROM idem._keys_health;
    RETURN QUERY SELECT * FROM idem._held_keys_health;
    RETURN QUERY SELECT * FROM idem._workflows_health;
    RETURN QUERY SELECT * FROM idem._queue_health;
    RETURN QUERY SELECT * FROM idem._guards_health;
    RETURN QUERY SELECT * FROM idem._lost_updates_health;
    RETURN QUERY SELECT * FROM idem._limits_health;

    RETURN QUERY
    SELECT 'no_cleanup_worker', 'warning', 'idem', 1::bigint, since,
           'Raise max_worker_processes, or call idem.purge() regularly.'
    FROM idem._no_worker_since() AS since WHERE since IS NOT NULL;

    RETURN QUERY
    SELECT 'cleanup_lag', 'warning', tbl::text, o.count, o.since,
           'Look for a long transaction, and for errors of "idem clean-up" in the log. idem.purge() deletes them now.'
    FROM (SELECT tbl FROM idem._tables WHERE expires AND NOT subscribed OFFSET 0) AS t, idem._overdue_rows(tbl) o
    WHERE o.count > 0;

    RETURN QUERY
    SELECT 'needs_update', 'error', 'idem', 1::bigint, NULL::timestamptz,
           format('Version %s is installed, and this database has %s. Run ALTER EXTENSION idem UPDATE.',
                  default_version, installed_version)
    FROM pg_available_extensions WHERE name = 'idem' AND installed_version <> default_version;
END
$$;

CREATE OR REPLACE VIEW idem.health AS
SELECT problem, severity, subject, count, since, hint FROM idem._health();
COMMENT ON VIEW idem.health IS 'what needs a person or a worker; empty when all is well';
