--
-- The views of workflows, and their part of health, trace() and redact()
--

-- A suspended run has no claimed_in.
CREATE OR REPLACE VIEW idem.workflow_runs AS
SELECT workflow, scope, key,
       CASE WHEN keep_until IS NOT NULL THEN 'finished'
            WHEN lease_until <= clock_timestamp() THEN 'due'
            WHEN claimed_in IS NULL THEN 'suspended'
            ELSE 'running' END AS state,
       status, tries, error, lease_until AS next_try_at, claimed_at AS started_at, attempt, input
FROM idem.key_store
WHERE workflow IS NOT NULL AND (lease_until IS NOT NULL OR keep_until > clock_timestamp());
COMMENT ON VIEW idem.workflow_runs IS 'runs of workflows that are unfinished or not expired';

-- The steps of a run are those whose references start with its id (step.c).
CREATE OR REPLACE VIEW idem.workflow_steps AS
SELECT k.workflow, k.scope, k.key,
       get_byte(uuid_send(s.reference), 14) * 256 + get_byte(uuid_send(s.reference), 15) AS step,
       s.name, s.reference,
       CASE s.kind WHEN 't' THEN 'transaction' WHEN 'e' THEN 'external' ELSE 'idempotent' END AS kind,
       CASE s.state WHEN 'c' THEN 'in_doubt' WHEN 'w' THEN 'waiting' WHEN 'd' THEN 'done'
                    WHEN 'x' THEN 'declined' ELSE 'not_sent' END AS state,
       s.tries, s.result, s.error, s.started_at, s.ended_at
FROM idem.key_store k
JOIN idem.step_store s
  ON s.scope = k.scope AND s.key = k.key
 AND s.reference BETWEEN k.run_id AND (left(k.run_id::text, 32) || 'ffff')::uuid
WHERE k.lease_until IS NOT NULL OR k.keep_until > clock_timestamp();
COMMENT ON VIEW idem.workflow_steps IS 'the stored steps of the runs in workflow_runs';

CREATE OR REPLACE VIEW idem._workflows_health (problem, severity, subject, count, since, hint) AS
SELECT 'unfinished_runs', 'error', workflow COLLATE "default", count(*), min(coalesce(doubted_at, lease_until)),
       'Run the workflow''s recovery worker. If it is running, read the errors in idem.workflow_runs.'
FROM idem.key_store
WHERE workflow IS NOT NULL AND lease_until IS NOT NULL
  AND (doubted_at IS NOT NULL OR lease_until <= clock_timestamp())
GROUP BY workflow;

CREATE OR REPLACE FUNCTION idem._trace_workflows(
    key text, OUT at timestamptz, OUT scope text, OUT event text, OUT detail text, OUT n int)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT coalesce(ended_at, started_at), scope, 'step ' || state,
           format('%s, reference %s, try %s', name, reference, tries), step
    FROM idem.workflow_steps WHERE key = $1;

    RETURN QUERY
    SELECT next_try_at, scope, 'next try', error, @MAX_STEP_COUNT@ + 1
    FROM idem.workflow_runs WHERE key = $1 AND state IN ('suspended', 'due');
END
$$;

-- _redact_keys() erases the rest, and counts the runs.  A NULL key means every key of the scope.
CREATE OR REPLACE FUNCTION idem._redact_workflows(scope text, key text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    erased bigint;
    run uuid := (SELECT k.run_id FROM idem.key_store k WHERE k.scope = $1 AND k.key = $2);
BEGIN
    UPDATE idem.step_store s SET result = NULL, error = NULL
    WHERE s.scope = $1 AND s.keep_until IS NOT NULL
      AND ($2 IS NULL OR s.reference BETWEEN run AND (left(run::text, 32) || 'ffff')::uuid)
      AND num_nonnulls(s.result, s.error) > 0;
    GET DIAGNOSTICS erased = ROW_COUNT;
    RETURN erased;
END
$$;
