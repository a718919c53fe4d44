--
-- What happened to a request
--

-- Each feature defines its events in its own directory.  n orders those with equal times.
CREATE OR REPLACE FUNCTION idem._trace_work(
    key text, OUT at timestamptz, OUT feature text, OUT scope text, OUT event text, OUT detail text,
    OUT n int)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT at, 'money', scope, event, detail, n FROM idem._money_trace WHERE key = $1
    UNION ALL
    SELECT at, 'queue', scope, event, detail, array_position('{enqueued, delivered}', event)
    FROM idem._queue_trace WHERE key = $1;
END
$$;

CREATE OR REPLACE FUNCTION idem.trace(
    key text, OUT at timestamptz, OUT feature text, OUT scope text, OUT event text, OUT detail text)
RETURNS SETOF record LANGUAGE plpgsql STRICT ROWS 10 SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT at, feature, scope COLLATE "default", event, nullif(detail, '') COLLATE "default"
    FROM (SELECT at, 'keys' AS feature, scope, event, detail, n FROM idem._trace_keys($1)
          UNION ALL
          SELECT at, 'keys', scope, event, detail, n FROM idem._held_keys_trace WHERE key = $1
          UNION ALL
          SELECT at, 'workflows', scope, event, detail, n FROM idem._trace_workflows($1)
          UNION ALL
          SELECT at, 'once', scope, event, detail, n FROM idem._once_trace WHERE key = $1
          UNION ALL
          SELECT * FROM idem._trace_work($1)
          UNION ALL
          SELECT at, feature, scope, event,
                 concat_ws(': ', 'key ' || to_json(related.key), nullif(detail, '')), n
          FROM idem._get_related_keys($1) AS related
          JOIN LATERAL idem._trace_work(related.key) AS work USING (feature, scope)) AS events
    ORDER BY at NULLS FIRST, feature, scope, n;
END
$$;
COMMENT ON FUNCTION idem.trace IS 'what every feature knows of a key, in order of time';
