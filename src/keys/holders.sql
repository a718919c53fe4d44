--
-- Uncommitted claims, and the processes that hold them
--

CREATE OR REPLACE FUNCTION idem._held_keys(
    OUT scope text, OUT key text, OUT pid int, OUT since timestamptz)
RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'idem_held_keys';

CREATE OR REPLACE VIEW idem.held_keys AS SELECT scope, key, pid, since FROM idem._held_keys();
COMMENT ON VIEW idem.held_keys IS 'keys that open transactions have claimed, with their processes';

-- The threshold is twice the time for which the packages make a duplicate wait.
CREATE OR REPLACE VIEW idem._held_keys_health (problem, severity, subject, count, since, hint) AS
SELECT 'keys_held', 'warning', 'idem', count(*), min(since),
       format('Duplicates get 409 until the transaction ends. Process %s has the oldest claim, and '
              'idem.held_keys lists all. pg_terminate_backend() rolls a transaction back.',
              (array_agg(pid ORDER BY since))[1])
FROM idem._held_keys()
WHERE since < clock_timestamp() - interval '10 seconds'
HAVING count(*) > 0;

CREATE OR REPLACE VIEW idem._held_keys_trace (at, scope, key, event, detail, n) AS
SELECT since, scope COLLATE "C", key COLLATE "C", 'held', format('by process %s, uncommitted', pid), 1
FROM idem._held_keys();
