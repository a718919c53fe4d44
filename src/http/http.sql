--
-- The Idempotency-Key protocol
--

CREATE OR REPLACE FUNCTION idem.claim_http(
    caller text, method text, target text, idempotency_key text, body bytea, content_type text = NULL,
    ttl interval = '24 hours', lease interval = NULL, wait interval = '0', state jsonb = NULL,
    in_transaction boolean = false,
    OUT outcome text, OUT status int, OUT headers jsonb, OUT body bytea,
    OUT scope text, OUT key text, OUT attempt bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim_http';
COMMENT ON FUNCTION idem.claim_http IS
    'claim the Idempotency-Key of an HTTP request: new, or the whole response to send';

CREATE OR REPLACE FUNCTION idem.complete_http(
    scope text, key text, status int, headers jsonb, body bytea, attempt bigint = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_complete_http';
COMMENT ON FUNCTION idem.complete_http IS 'store the HTTP response to a claimed key, for duplicates to replay';

CREATE OR REPLACE FUNCTION idem.import_http(
    caller text, idempotency_key text, status int, headers jsonb, body bytea, expires_at timestamptz)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_import_http';
COMMENT ON FUNCTION idem.import_http IS 'store the HTTP response to a key whose request is unknown';
