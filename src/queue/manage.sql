--
-- Changing messages that no worker has, and deleting or redacting many
--

CREATE OR REPLACE FUNCTION idem.cancel(queue text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_cancel';
COMMENT ON FUNCTION idem.cancel IS 'finish a waiting message without delivering it';

CREATE OR REPLACE FUNCTION idem.reschedule(queue text, key text, run_at timestamptz)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_reschedule';
COMMENT ON FUNCTION idem.reschedule IS 'change when a waiting message is due';

CREATE OR REPLACE FUNCTION idem.requeue(queue text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_requeue';
COMMENT ON FUNCTION idem.requeue IS 'give a dead message a new set of tries';

CREATE OR REPLACE FUNCTION idem.resolve(queue text, key text, result jsonb = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_resolve';
COMMENT ON FUNCTION idem.resolve IS 'mark a dead message as done, and let its lane go on';

CREATE OR REPLACE FUNCTION idem.discard(queue text, key text, forget boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_discard';
COMMENT ON FUNCTION idem.discard IS 'forget a dead message, and let its lane go on';

-- Producers and workers may go on meanwhile.  Deleting the places waits for each
-- producer that has parked a message behind one of them (see lane.c).  Such a
-- message has a place of its own and stays, so it must be woken.  A row that changes
-- under a DELETE is judged again by its own columns, and so each DELETE names a
-- column that tells whether the row is still the one that it meant.
CREATE OR REPLACE FUNCTION idem.delete_queue(queue text, forget boolean = false) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue_name ALIAS FOR queue;
    deleted bigint;
    doubtful bigint;
    woken_at timestamptz;
BEGIN
    IF queue_name IS NULL OR forget IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'queue and forget of idem.delete_queue() must not be null',
            HINT = 'Pass the name of a queue, and true or false.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'idem.delete_queue() needs isolation level READ COMMITTED',
            HINT = 'Make this call in a READ COMMITTED transaction.';
    END IF;

    DELETE FROM idem.debounce_store d WHERE d.queue = queue_name;
    DELETE FROM idem.place_store p WHERE p.queue = queue_name;
    WITH gone AS (
        DELETE FROM idem.message_store m
        WHERE m.queue = queue_name AND (m.queue, m.key, m.enqueued_at) IN (
            SELECT o.queue, o.key, o.enqueued_at FROM idem.message_store o
            WHERE o.queue = queue_name
              AND NOT EXISTS (SELECT FROM idem.place_store p
                              WHERE (p.queue, p.lane, p.place, p.key) = (o.queue, o.lane, o.place, o.key)))
        RETURNING m.state, m.in_doubt)
    SELECT count(*), count(*) FILTER (WHERE state = 'r' OR in_doubt) INTO deleted, doubtful FROM gone;
    IF doubtful > 0 AND NOT forget THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idem.delete_queue() cannot delete messages that are running or in doubt',
            DETAIL = format('Queue %s has %s of them.', to_json(queue_name), doubtful),
            HINT = 'Wait until its workers have finished them, or pass forget => true.';
    END IF;

    DELETE FROM idem.schedule_store s WHERE s.queue = queue_name;
    DELETE FROM idem.lane_store l WHERE l.queue = queue_name AND l.holder IS NULL;
    DELETE FROM idem.lane_store l
    WHERE l.queue = queue_name AND l.holder IS NOT NULL
      AND NOT EXISTS (SELECT FROM idem.message_store m WHERE m.queue = queue_name AND (m.queue, m.key) = (l.queue, l.holder));

    -- Citus would refuse a volatile function in the UPDATE itself.
    woken_at := clock_timestamp();
    UPDATE idem.message_store m SET parked = false, due = greatest(m.due, woken_at) WHERE m.queue = queue_name AND m.parked;
    RETURN deleted;
END
$$;
COMMENT ON FUNCTION idem.delete_queue IS 'delete all the messages of a queue, and free their keys';

-- What is kept of an erased payload.  One that has no fingerprint, as with the absurd
-- numbers that 1.0 accepted, must not stop the erasing, and will match no other.
CREATE OR REPLACE FUNCTION idem._payload_fingerprint(payload jsonb) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN pg_catalog.decode(idem.fingerprint_json(payload), 'hex');
EXCEPTION WHEN program_limit_exceeded OR data_exception THEN
    RETURN '';
END
$$;

-- Erases the bodies of done and dead messages, and says of how many.  A NULL key or lane means any.
CREATE OR REPLACE FUNCTION idem._redact_messages(queue text, key text, lane text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    redacted bigint;
BEGIN
    UPDATE idem.message_store m
    SET fingerprint = coalesce(m.fingerprint, idem._payload_fingerprint(m.payload)),
        payload = NULL, result = NULL, error = NULL
    WHERE m.queue = $1 AND ($2 IS NULL OR m.key = $2) AND ($3 IS NULL OR m.lane = $3)
      AND m.state IN ('d', 'x') AND num_nonnulls(m.payload, m.result, m.error) > 0;
    GET DIAGNOSTICS redacted = ROW_COUNT;
    RETURN redacted;
END
$$;

-- Cleanup calls this for expired messages (store/registry.h).  One with key_days loses its
-- bodies, and is kept for that much longer.  The subquery keeps the planner from estimating each tid.
CREATE OR REPLACE FUNCTION idem._shrink_messages(
    heap regclass, tids tid[], cutoff timestamptz, OUT row_count bigint, OUT earliest timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('WITH shrunk AS (
                        UPDATE ONLY %s
                        SET fingerprint = coalesce(fingerprint, idem._payload_fingerprint(payload)),
                            payload = NULL, result = NULL, key_days = NULL,
                            keep_until = keep_until + key_days * interval ''24 hours''
                        WHERE ctid = ANY ((SELECT $1)::tid[]) AND keep_until + key_days * interval ''24 hours'' > $2
                        RETURNING keep_until)
                    SELECT count(*), min(keep_until) FROM shrunk', heap)
        INTO row_count, earliest USING tids, cutoff;
END
$$;
