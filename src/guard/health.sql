--
-- The part of health that covers guards
--

CREATE OR REPLACE VIEW idem._guards_health (problem, severity, subject, count, since, hint) AS
SELECT 'disabled_guard', 'error', tbl::text, count(*), NULL::timestamptz,
       'Enable the table''s triggers, or call the guard''s add_ function again.'
FROM idem.guards WHERE NOT enabled GROUP BY tbl
UNION ALL
SELECT 'missing_loader', 'error', tbl::text, count(*), NULL,
       'A session''s first reads of the table are not tracked. Call the guard''s add_ function again.'
FROM (SELECT DISTINCT tbl FROM idem._guard_triggers) AS guarded,
     LATERAL (SELECT tbl AS relid UNION SELECT relid FROM pg_catalog.pg_partition_tree(tbl)) AS member
WHERE idem._is_loader_missing(relid) GROUP BY tbl
UNION ALL
SELECT 'logged_violations', 'warning', tbl::text, sum(count)::bigint, min(since),
       'A guard in log mode let these writes pass. The server log has their statements.'
FROM idem._logged_violations()
WHERE (tbl, feature) IN (SELECT tbl, kind FROM idem._guard_triggers
                         WHERE rules = 'log' OR rules LIKE '%"action": "log"}')
GROUP BY tbl;
