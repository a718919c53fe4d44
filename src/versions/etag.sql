--
-- ETags
--

-- Only renaming what a value refers to, such as an enum's label, changes a tag.
-- Citus lets no function but an IMMUTABLE one read columns in an UPDATE.
CREATE OR REPLACE FUNCTION idem.etag(value anyelement) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_etag';
COMMENT ON FUNCTION idem.etag IS 'a strong entity tag of a row or a value';

CREATE OR REPLACE FUNCTION idem.if_match(header text, etag text, lenient boolean = false) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'idem_if_match';
COMMENT ON FUNCTION idem.if_match IS 'may a request with this If-Match header proceed?';

CREATE OR REPLACE FUNCTION idem.if_none_match(header text, etag text) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'idem_if_none_match';
COMMENT ON FUNCTION idem.if_none_match IS 'may a request with this If-None-Match header proceed?';
