--
-- Fingerprints
--

CREATE OR REPLACE FUNCTION idem.fingerprint(value text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint';
COMMENT ON FUNCTION idem.fingerprint IS 'SHA-256 of text as UTF-8, in hex';

CREATE OR REPLACE FUNCTION idem.fingerprint_json(value jsonb) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint_json';
COMMENT ON FUNCTION idem.fingerprint_json IS 'SHA-256 of JSON by value, in hex';

CREATE OR REPLACE FUNCTION idem.fingerprint_bytes(value bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint_bytes';
COMMENT ON FUNCTION idem.fingerprint_bytes IS 'SHA-256 of bytes, in hex';
