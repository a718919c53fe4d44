--
-- The part of health, trace() and redact() that covers keys
--

-- One row for all scopes, because a scope usually contains a user's ID.
CREATE OR REPLACE VIEW idem._keys_health (problem, severity, subject, count, since, hint) AS
SELECT 'keys_in_doubt', 'error', 'idem', count(*), min(coalesce(doubted_at, lease_until)),
       'They are listed in idem.in_doubt. Run a worker that calls idem.recover(), '
       'queries the external system, and completes or abandons each key.'
FROM idem.key_store
WHERE lease_until IS NOT NULL AND workflow IS NULL
  AND (doubted_at IS NOT NULL OR lease_until <= clock_timestamp())
HAVING count(*) > 0;

-- An attempt is the time at which it was issued, in microseconds since 1970.
CREATE OR REPLACE FUNCTION idem._trace_keys(
    key text, OUT at timestamptz, OUT scope text, OUT event text, OUT detail text, OUT n int)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT e.at, scope, e.event, e.detail, e.n
    FROM (SELECT scope, status, tries, step, ttl, keep_until, lease_until, claimed_at, doubted_at,
                 timestamptz 'epoch' + attempt * interval '1 microsecond' AS attempted_at
          FROM idem.key_store WHERE key = $1 OFFSET 0) AS k,
    LATERAL (VALUES
        (1, true, coalesce(claimed_at, CASE WHEN coalesce(tries, 1) = 1 THEN attempted_at END),
         'claimed', CASE WHEN tries IS NOT NULL THEN 'with a lease' END),
        (2, doubted_at IS NOT NULL OR lease_until <= clock_timestamp(),
         coalesce(doubted_at, lease_until),
         'in_doubt', CASE WHEN lease_until IS NOT NULL THEN 'at step ' || step END),
        (3, tries > 1, attempted_at, 'recovered', 'try ' || tries),
        (4, isfinite(keep_until),
         coalesce(keep_until - ttl * interval '1 microsecond', attempted_at),
         'completed', concat_ws(', ', 'status ' || status, 'after step ' || step)),
        (4, NOT isfinite(keep_until), attempted_at, 'abandoned', NULL)
    ) AS e (n, happened, at, event, detail)
    WHERE happened;
END
$$;

-- The other keys that were used by the transactions that completed this one.
CREATE OR REPLACE FUNCTION idem._get_related_keys(
    request_key text, OUT feature text, OUT scope text, OUT key text)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT fields[i], fields[i + 1], fields[i + 2]
    FROM (SELECT k.related_keys AS fields FROM idem.key_store k WHERE k.key = $1 OFFSET 0) AS k,
         generate_series(1, cardinality(fields), 3) AS i
    WHERE fields[i + 2] <> $1;
END
$$;

CREATE OR REPLACE VIEW idem._once_trace (at, scope, key, event, detail, n) AS
SELECT seen_at, scope, key, 'seen', NULL, 1 FROM idem.once_store;

-- A NULL key means every key of the scope.
CREATE OR REPLACE FUNCTION idem._redact_keys(
    scope text, key text, OUT erased bigint, OUT unfinished bigint)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    UPDATE idem.key_store k
    SET response = NULL, body = NULL, headers = NULL, state = NULL, input = NULL, error = NULL
    WHERE k.scope = $1 AND ($2 IS NULL OR k.key = $2) AND k.lease_until IS NULL
      AND num_nonnulls(k.response, k.body, k.headers, k.state, k.input, k.error) > 0;
    GET DIAGNOSTICS erased = ROW_COUNT;
    SELECT count(*) INTO unfinished FROM idem.key_store k
    WHERE k.scope = $1 AND ($2 IS NULL OR k.key = $2)
      AND num_nonnulls(k.lease_until, k.response, k.body, k.headers, k.state, k.input, k.error) > 0;
END
$$;
