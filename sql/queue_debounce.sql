\set VERBOSITY sqlstate
\pset null -
\pset format unaligned
\pset tuples_only on

CREATE VIEW runs AS
SELECT string_agg(payload::text || ' ' || state, ', ' ORDER BY enqueued_at) FROM idem.messages WHERE queue = 'q';
CREATE TABLE leases (key text, attempt bigint, payload jsonb);
CREATE FUNCTION dequeue_payloads(lease interval = '1 hour') RETURNS text LANGUAGE sql AS $$
    WITH leased AS (INSERT INTO leases SELECT key, attempt, payload FROM idem.dequeue('q', lease, 10)
                    RETURNING payload)
    SELECT string_agg(payload::text, ' ') FROM leased $$;
CREATE FUNCTION get_key(payload jsonb) RETURNS text LANGUAGE sql AS
    $$ SELECT key FROM idem.messages m WHERE queue = 'q' AND m.payload = $1 $$;
CREATE FUNCTION get_attempt(payload jsonb) RETURNS bigint LANGUAGE sql AS
    $$ SELECT max(attempt) FROM leases l WHERE l.payload = $1 $$;

-- A call replaces the waiting payload and restarts the delay, up to max_delay from the first call.
SELECT * FROM idem.enqueue_debounced('q', 'doc', '1', '1 hour') \gset first_
SELECT :'first_outcome', :'first_message_key' ~ '^doc@[0-9]+$';
SELECT outcome, message_key = :'first_message_key', run_at > :'first_run_at'
FROM idem.enqueue_debounced('q', 'doc', '2', '1 hour');
SELECT run_at AS capped_at FROM idem.enqueue_debounced('q', 'doc', '3', '1 hour', '1 hour') \gset
SELECT debounce_key, run_at = :'capped_at', run_at - enqueued_at = '1 hour' FROM idem.messages;
SELECT dequeue_payloads();
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '4', '1 hour', '0');
SELECT dequeue_payloads();

-- Calls during a run cause one more run, after it.  Other keys are not blocked.
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '5', '0');
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '6', '0');
SELECT outcome FROM idem.enqueue_debounced('q', 'other', '0', '0');
SELECT dequeue_payloads();
SELECT idem.ack('q', get_key('4'), get_attempt('4')), idem.ack('q', get_key('0'), get_attempt('0'));
SELECT dequeue_payloads();
TABLE runs;

-- A failed run is retried, unless a later call has superseded it.
SELECT idem.nack('q', get_key('6'), get_attempt('6'), delay => '0');
SELECT dequeue_payloads();
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '7', '0');
SELECT idem.nack('q', get_key('6'), get_attempt('6'), delay => '0');
TABLE runs;
SELECT dequeue_payloads();
SELECT idem.nack('q', get_key('7'), get_attempt('7'), delay => '1 hour');
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '8', '0');
SELECT dequeue_payloads();
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '9', '0');
SELECT idem.postpone('q', get_key('8'), get_attempt('8'), '0');
TABLE runs;

-- So is one whose lease expired.
SELECT dequeue_payloads('1 us');
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '10', '0');
SELECT dequeue_payloads();
SELECT idem.ack('q', get_key('9'), get_attempt('9'));

-- A dead run blocks nothing, and cannot be requeued once its payload is stale.
SELECT idem.nack('q', get_key('10'), get_attempt('10'), dead => true);
SELECT idem.requeue('q', get_key('10'));
SELECT dequeue_payloads();
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '11', '0');
SELECT idem.nack('q', get_key('10'), get_attempt('10'), dead => true);
SELECT dequeue_payloads();
SELECT idem.requeue('q', get_key('10'));

-- Cancelling the waiting message does not let the next one overlap the running one.
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '12', '0');
SELECT idem.cancel('q', get_key('12'));
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '13', '0');
SELECT dequeue_payloads();
SELECT idem.ack('q', get_key('11'), get_attempt('11'));
SELECT dequeue_payloads();

-- A debounce key expires only after its last message is done.
SELECT key, keep_until IS NOT NULL FROM idem.debounce_store ORDER BY key;
SELECT idem.delete_queue('q', forget => true) > 0;
SELECT count(*) FROM idem.debounce_store;

SELECT outcome FROM idem.enqueue_debounced('q', repeat('k', 200), '1', '0');
SELECT outcome FROM idem.enqueue_debounced('q', repeat('k', 201), '1', '0');
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '1', NULL);
SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '1', '1 s', '-1 s');
