--
-- Idempotency keys
--

CREATE OR REPLACE FUNCTION idem.claim(
    scope text, key text, request text, ttl interval = '24 hours', lease interval = NULL,
    wait interval = '0', state jsonb = NULL, in_transaction boolean = false,
    OUT outcome text, OUT status int, OUT response text, OUT headers jsonb,
    OUT attempt bigint, OUT retry_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim';
COMMENT ON FUNCTION idem.claim IS
    'claim an idempotency key: new, replay, in_progress, in_doubt or mismatch';

CREATE OR REPLACE FUNCTION idem.complete(
    scope text, key text, response text, status int = 200, headers jsonb = NULL,
    attempt bigint = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_complete';
COMMENT ON FUNCTION idem.complete IS 'store the response to a claimed key, for duplicates to replay';

CREATE OR REPLACE FUNCTION idem.abandon(scope text, key text, attempt bigint = NULL, forget boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_abandon';
COMMENT ON FUNCTION idem.abandon IS 'give up a claimed key, because nothing happened';

CREATE OR REPLACE FUNCTION idem.checkpoint(
    scope text, key text, attempt bigint, step text, state jsonb = NULL, lease interval = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_checkpoint';
COMMENT ON FUNCTION idem.checkpoint IS 'store the step that a leased claim has reached';

CREATE OR REPLACE FUNCTION idem.recover(
    INOUT scope text = NULL, INOUT key text = NULL, scope_prefix text = NULL,
    lease interval = '1 minute', max_count int = 1, in_transaction boolean = false,
    OUT attempt bigint, OUT step text, OUT state jsonb, OUT tries int)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_recover';
COMMENT ON FUNCTION idem.recover IS 'take over keys whose lease ran out';

CREATE OR REPLACE FUNCTION idem.peek(
    scope text, key text,
    OUT outcome text, OUT status int, OUT response text, OUT headers jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_peek';
COMMENT ON FUNCTION idem.peek IS 'look at a key without claiming it';

CREATE OR REPLACE FUNCTION idem.run(
    scope text, key text, statement text, args jsonb = '[]', ttl interval = '24 hours',
    wait interval = '5 seconds',
    OUT outcome text, OUT status int, OUT response text, OUT retry_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_run';
COMMENT ON FUNCTION idem.run IS 'run one SQL statement once for a key, and replay its rows as JSON';

CREATE OR REPLACE FUNCTION idem.once(scope text, key text, ttl interval = '35 days')
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_once';
COMMENT ON FUNCTION idem.once IS 'true the first time that an event is handled, false afterwards';

CREATE OR REPLACE VIEW idem.keys AS
SELECT scope, key,
       CASE WHEN keep_until IS NOT NULL THEN 'replay'
            WHEN lease_until > clock_timestamp() THEN 'in_progress'
            ELSE 'in_doubt' END AS outcome,
       status, CASE WHEN shown_to IS NULL OR shown_to = current_user THEN response END AS response,
       headers, attempt, step, state, tries, lease_until,
       keep_until AS expires_at, body, claimed_at, schema_name
FROM idem.key_store
WHERE lease_until IS NOT NULL OR keep_until > clock_timestamp();
COMMENT ON VIEW idem.keys IS 'idempotency keys that are leased, or finished and not expired';

CREATE OR REPLACE VIEW idem.in_doubt AS
SELECT scope, key, attempt, step, state, tries, lease_until, coalesce(doubted_at, lease_until) AS since,
       schema_name
FROM idem.key_store
WHERE lease_until <= clock_timestamp();
COMMENT ON VIEW idem.in_doubt IS 'keys whose lease has expired, waiting for idem.recover()';
