--
-- Importing the finished keys of another system
--

CREATE OR REPLACE FUNCTION idem.import_key(
    scope text, key text, response text, expires_at timestamptz, status int = 200,
    headers jsonb = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_import_key';
COMMENT ON FUNCTION idem.import_key IS 'store a finished key whose request is unknown';
