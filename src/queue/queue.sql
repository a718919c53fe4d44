--
-- Outbox and queue
--

CREATE OR REPLACE FUNCTION idem.enqueue(
    queue text, key text, payload jsonb, lane text = NULL, delay interval = '0',
    max_tries int = @DEFAULT_MAX_TRIES@, ttl interval = NULL, run_at timestamptz = NULL,
    OUT outcome text, OUT state text)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_enqueue';
COMMENT ON FUNCTION idem.enqueue IS 'put a message on a queue, once for each key: new or replay';

CREATE OR REPLACE FUNCTION idem.enqueue_all(
    queue text, keys text[], payloads jsonb[], lanes text[] = NULL, delay interval = '0',
    max_tries int = @DEFAULT_MAX_TRIES@, ttl interval = NULL, run_at timestamptz = NULL,
    OUT key text, OUT outcome text, OUT state text)
RETURNS SETOF record LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'idem_enqueue_all';
COMMENT ON FUNCTION idem.enqueue_all IS 'enqueue a message for each key, in order';

CREATE OR REPLACE FUNCTION idem.enqueue_debounced(
    queue text, key text, payload jsonb, delay interval, max_delay interval = NULL,
    OUT outcome text, OUT message_key text, OUT run_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_enqueue_debounced';
COMMENT ON FUNCTION idem.enqueue_debounced IS 'enqueue a message, or replace the one that waits for this key';

CREATE OR REPLACE FUNCTION idem.add_schedule(
    queue text, name text, every interval, first_at timestamptz, time_zone text = NULL,
    payload jsonb = NULL, OUT outcome text, OUT next_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_schedule';
COMMENT ON FUNCTION idem.add_schedule IS 'enqueue a message for each occurrence of a recurring job';

CREATE OR REPLACE FUNCTION idem.remove_schedule(queue text, name text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_schedule';
COMMENT ON FUNCTION idem.remove_schedule IS 'stop a recurring job';

CREATE OR REPLACE FUNCTION idem.dequeue(
    queue text, lease interval = '30 seconds', max_count int = 1, wait interval = '0',
    in_transaction boolean = false,
    OUT key text, OUT payload jsonb, OUT lane text, OUT attempt bigint, OUT tries int,
    OUT in_doubt boolean)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_dequeue';
COMMENT ON FUNCTION idem.dequeue IS 'lease the messages that are due';

-- For the packages' workers, which must run under any settings of the session.
CREATE OR REPLACE FUNCTION idem._limit_wait(wait interval)
RETURNS interval LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_limit_wait';

CREATE OR REPLACE FUNCTION idem.ack(queue text, key text, attempt bigint, result jsonb = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ack';
COMMENT ON FUNCTION idem.ack IS 'finish a running message, and store its result';

CREATE OR REPLACE FUNCTION idem.ack_all(queue text, keys text[], attempts bigint[], results jsonb[] = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ack_all';
COMMENT ON FUNCTION idem.ack_all IS 'finish several running messages: all of them, or none';

CREATE OR REPLACE FUNCTION idem.try_ack_all(
    queue text, keys text[], attempts bigint[], results jsonb[] = NULL,
    OUT key text, OUT attempt bigint)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_try_ack_all';
COMMENT ON FUNCTION idem.try_ack_all IS 'finish several running messages, and return those that were lost';

CREATE OR REPLACE FUNCTION idem.nack(
    queue text, key text, attempt bigint, error text = NULL, delay interval = NULL,
    in_doubt boolean = true, dead boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_nack';
COMMENT ON FUNCTION idem.nack IS 'give a running message back, to be tried again or to be dead';

CREATE OR REPLACE FUNCTION idem.postpone(queue text, key text, attempt bigint, delay interval)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_postpone';
COMMENT ON FUNCTION idem.postpone IS 'give a running message back untried, to be delivered later';

CREATE OR REPLACE FUNCTION idem.extend(queue text, key text, attempt bigint, lease interval)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_extend';
COMMENT ON FUNCTION idem.extend IS 'give a running message a new lease, from now';

CREATE OR REPLACE FUNCTION idem.try_extend_all(
    queue text, keys text[], attempts bigint[], lease interval, OUT key text, OUT attempt bigint)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_try_extend_all';
COMMENT ON FUNCTION idem.try_extend_all IS 'extend several leases to at least this length, and return the messages that were lost';

CREATE OR REPLACE FUNCTION idem.dequeue_dead(
    queue text, lease interval = '30 seconds', max_count int = 1,
    OUT key text, OUT payload jsonb, OUT lane text, OUT attempt bigint, OUT tries int,
    OUT in_doubt boolean, OUT error text)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_dequeue_dead';
COMMENT ON FUNCTION idem.dequeue_dead IS 'lease the dead messages whose death has not been handled';

CREATE OR REPLACE FUNCTION idem.ack_dead(queue text, key text, attempt bigint)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ack_dead';
COMMENT ON FUNCTION idem.ack_dead IS 'record that this transaction handles the death of a message';

CREATE OR REPLACE FUNCTION idem.result(
    queue text, key text,
    OUT state text, OUT result jsonb, OUT error text, OUT tries int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_result';
COMMENT ON FUNCTION idem.result IS 'look up the state and the result of a message';
