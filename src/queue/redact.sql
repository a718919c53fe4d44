--
-- The part of redact() that covers messages
--

-- A NULL key or lane means any.
CREATE OR REPLACE FUNCTION idem._redact_queue(
    queue text, key text, lane text, OUT erased bigint, OUT unfinished bigint)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    erased := idem._redact_messages($1, $2, $3);
    SELECT count(*) INTO unfinished FROM idem.message_store m
    WHERE m.queue = $1 AND ($2 IS NULL OR m.key = $2) AND ($3 IS NULL OR m.lane = $3)
      AND (m.state IN ('w', 'r') OR num_nonnulls(m.payload, m.result, m.error) > 0);
END
$$;
