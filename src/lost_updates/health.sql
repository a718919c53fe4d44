--
-- The lost-update guard's rows of the health view
--

CREATE OR REPLACE VIEW idem._lost_updates_health (problem, severity, subject, count, since, hint) AS
SELECT 'unenforceable_guard', 'error', tbl::text, 1::bigint, NULL::timestamptz,
       'The lost-update guard needs a primary key, and a table that Citus does not manage.'
FROM (SELECT tbl FROM idem._guard_triggers WHERE kind = 'lost_update' OFFSET 0) AS guarded
WHERE idem._is_distributed(tbl)
   OR NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = tbl AND indisprimary);
