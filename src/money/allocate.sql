--
-- Splitting an amount
--

-- div() and mod() are exact, where "/" would round.
CREATE OR REPLACE FUNCTION idem.allocate(amount bigint, weights numeric[]) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    total numeric;
BEGIN
    IF cardinality(weights) > 100000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many weights in idem.allocate()',
            DETAIL = format('weights has %s elements, and the limit is 100000.', cardinality(weights)),
            HINT = 'Allocate to groups first, and then within each group.';
    ELSIF amount IS NULL OR weights IS NULL OR EXISTS (SELECT FROM unnest(weights) w WHERE w IS NULL) THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'amount and weights of idem.allocate() must not be null',
            HINT = 'Pass a weight of 0 for no share.';
    ELSIF amount < 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'amount is out of range in idem.allocate()',
            DETAIL = format('amount is %s.', amount), HINT = 'Pass an amount of zero or more.';
    ELSIF NOT (0 <= ALL (weights) AND 0 < ANY (weights) AND 1e100 > ALL (weights))
          OR EXISTS (SELECT FROM unnest(weights) w WHERE scale(w) > 100) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'invalid weights in idem.allocate()',
            HINT = 'Pass numbers of zero or more, not all zero, with at most 100 digits on each side of the point.';
    END IF;

    total := (SELECT sum(w) FROM unnest(weights) w);
    RETURN ARRAY(
        SELECT share + (row_number() OVER (ORDER BY remainder DESC, n) <= amount - sum(share) OVER ())::int
        FROM (SELECT n, div(amount * w, total)::bigint AS share, mod(amount * w, total) AS remainder
              FROM unnest(weights) WITH ORDINALITY AS u (w, n)) AS shares
        ORDER BY n);
END
$$;
COMMENT ON FUNCTION idem.allocate IS 'split an amount by weights, without losing a unit';
