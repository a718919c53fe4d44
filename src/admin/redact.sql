--
-- Erasing a person's data
--

-- Unfinished work needs its bodies, so it is only counted.  So is whatever still has a
-- body after the erasing, such as work that finished meanwhile.  Each feature defines its
-- part as a function _redact_FEATURE.
CREATE OR REPLACE FUNCTION idem.redact(
    scope text, key text = NULL, lane text = NULL, account text = NULL, OUT erased bigint, OUT unfinished bigint)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF scope IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'scope of idem.redact() must not be null',
            HINT = 'Pass a scope, a queue, a book or a token''s purpose.';
    ELSIF '' IN (scope, key, lane, account) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s of idem.redact() must not be empty',
                             CASE '' WHEN scope THEN 'scope' WHEN key THEN 'key'
                                     WHEN lane THEN 'lane' ELSE 'account' END),
            HINT = 'To redact a whole scope, pass only scope.';
    ELSIF num_nonnulls(key, lane, account) > 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'idem.redact() takes at most one of key, lane and account',
            HINT = 'Make a separate call for each.';
    END IF;

    SELECT sum(parts.erased), sum(parts.unfinished) INTO erased, unfinished
    FROM (SELECT * FROM idem._redact_keys(scope, key) WHERE lane IS NULL AND account IS NULL
          UNION ALL
          SELECT idem._redact_workflows(scope, key), 0 WHERE lane IS NULL AND account IS NULL
          UNION ALL
          SELECT * FROM idem._redact_tokens(scope, key) WHERE lane IS NULL AND account IS NULL
          UNION ALL
          SELECT * FROM idem._redact_queue(scope, key, lane) WHERE account IS NULL
          UNION ALL
          SELECT idem._redact_money(scope, key, account), 0 WHERE lane IS NULL) AS parts;
END
$$;
COMMENT ON FUNCTION idem.redact IS 'erase stored bodies, while their keys go on stopping duplicates';
