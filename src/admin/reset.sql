--
-- Emptying a test database
--

CREATE OR REPLACE FUNCTION idem._require_testing() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_require_testing';

CREATE OR REPLACE FUNCTION idem._reset_throttle() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_reset_throttle';

CREATE OR REPLACE FUNCTION idem.reset() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idem._require_testing();
    EXECUTE (SELECT 'TRUNCATE ' || string_agg(tbl::text, ', ' ORDER BY tbl::text) FROM idem._tables);
    RETURN idem._reset_throttle();
END
$$;
COMMENT ON FUNCTION idem.reset IS 'forget everything, in a test database';
