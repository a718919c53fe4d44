--
-- The part of redact() that covers tokens
--

-- A NULL subject means every token of the purpose.
CREATE OR REPLACE FUNCTION idem._redact_tokens(
    purpose text, subject text, OUT erased bigint, OUT unfinished bigint)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    -- keep_until is a day after a token's expiry.
    cutoff timestamptz := clock_timestamp() + interval '24 hours';
BEGIN
    UPDATE idem.token_store t SET payload = NULL
    WHERE t.purpose = $1 AND ($2 IS NULL OR t.subject = $2) AND t.payload IS NOT NULL
      AND (t.used OR t.keep_until <= cutoff);
    GET DIAGNOSTICS erased = ROW_COUNT;
    SELECT count(*) INTO unfinished FROM idem.token_store t
    WHERE t.purpose = $1 AND ($2 IS NULL OR t.subject = $2) AND t.payload IS NOT NULL;
END
$$;
