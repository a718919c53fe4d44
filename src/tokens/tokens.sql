--
-- One-time tokens
--

CREATE OR REPLACE FUNCTION idem.issue_token(
    purpose text, subject text, ttl interval = '10 minutes', payload jsonb = NULL)
RETURNS text LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_issue_token';
COMMENT ON FUNCTION idem.issue_token IS 'make a token that can be used once';

CREATE OR REPLACE FUNCTION idem.consume_token(
    purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_consume_token';
COMMENT ON FUNCTION idem.consume_token(text, text) IS 'use a token up: ok, used, expired or unknown';

CREATE OR REPLACE FUNCTION idem.consume_token(
    purpose text, token text, OUT outcome text, INOUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_consume_token_of';
COMMENT ON FUNCTION idem.consume_token(text, text, text) IS
    'use a token up if it was issued for this subject';

CREATE OR REPLACE FUNCTION idem.check_token(
    purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_token';
COMMENT ON FUNCTION idem.check_token(text, text) IS 'look at a token without using it up';

CREATE OR REPLACE FUNCTION idem.check_token(
    purpose text, token text, OUT outcome text, INOUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_token_of';
COMMENT ON FUNCTION idem.check_token(text, text, text) IS
    'look at a token of this subject without using it up';

CREATE OR REPLACE FUNCTION idem.revoke_tokens(purpose text, subject text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'idem_revoke_tokens';
COMMENT ON FUNCTION idem.revoke_tokens IS 'withdraw a subject''s unused tokens';
