--
-- Workflows
--

CREATE OR REPLACE FUNCTION idem.start_workflow(
    workflow text, INOUT key text, input json = NULL, lease interval = '1 minute',
    ttl interval = '24 hours', caller text = NULL,
    OUT outcome text, OUT status int, OUT headers jsonb, OUT body bytea,
    OUT scope text, OUT attempt bigint, OUT reference text)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_start_workflow';
COMMENT ON FUNCTION idem.start_workflow IS 'claim the key of a run of a workflow: new, or the response to a duplicate';

CREATE OR REPLACE FUNCTION idem.start_workflow_http(
    workflow text, caller text, method text, target text, idempotency_key text, body bytea,
    content_type text = NULL, input json = NULL, lease interval = '1 minute', ttl interval = '24 hours',
    OUT key text,
    OUT outcome text, OUT status int, OUT headers jsonb, OUT body bytea,
    OUT scope text, OUT attempt bigint, OUT reference text)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_start_workflow_http';
COMMENT ON FUNCTION idem.start_workflow_http IS 'start a workflow under the Idempotency-Key of an HTTP request';

CREATE OR REPLACE FUNCTION idem.begin_step(
    scope text, key text, attempt bigint, step int, name text, kind text = 'transaction',
    in_transaction boolean = false,
    OUT outcome text, OUT reference text, OUT result json, OUT error text, OUT renew_after float8)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_begin_step';
COMMENT ON FUNCTION idem.begin_step IS 'decide whether a step runs, is inquired about, or has a stored outcome';

CREATE OR REPLACE FUNCTION idem.renew_step(
    scope text, key text, attempt bigint, step int, timeout interval = '5 minutes')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_renew_step';
COMMENT ON FUNCTION idem.renew_step IS 'renew a run''s lease during an external call; false once that must stop';

CREATE OR REPLACE FUNCTION idem.finish_step(
    scope text, key text, attempt bigint, step int, name text,
    INOUT outcome text = 'done', INOUT result json = NULL, INOUT error text = NULL, max_tries int = 5,
    OUT retry_after float8)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_finish_step';
COMMENT ON FUNCTION idem.finish_step IS 'report how a step ended, and get the outcome that the run continues with';

CREATE OR REPLACE FUNCTION idem.finish_workflow(
    scope text, key text, attempt bigint, step_count int, INOUT outcome text = 'done',
    result json = NULL, error text = NULL, INOUT status int = 200, forget boolean = false,
    OUT headers jsonb, OUT body bytea)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_finish_workflow';
COMMENT ON FUNCTION idem.finish_workflow IS 'end a run, and store its response for duplicates';

CREATE OR REPLACE FUNCTION idem.suspend_workflow(
    scope text, key text, attempt bigint, error text, inquire_after interval = NULL,
    OUT outcome text, OUT status int, OUT headers jsonb, OUT body bytea)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_suspend_workflow';
COMMENT ON FUNCTION idem.suspend_workflow IS 'leave an unfinished run to recovery, with its error';

CREATE OR REPLACE FUNCTION idem.recover_workflow(
    workflow text, lease interval = '1 minute', one_call boolean = false,
    OUT scope text, OUT key text, OUT attempt bigint, OUT input json, OUT tries int,
    OUT step text, OUT state jsonb)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_recover_workflow';
COMMENT ON FUNCTION idem.recover_workflow IS 'take over the run of a workflow that has been due longest';

CREATE OR REPLACE FUNCTION idem.resolve_step(reference text, result jsonb = NULL, declined text = NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'idem_resolve_step';
COMMENT ON FUNCTION idem.resolve_step IS 'give an external step its result or decline it: new, replay, ended or unknown';
