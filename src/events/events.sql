--
-- Events that must be applied in order
--

CREATE OR REPLACE FUNCTION idem.accept_event(
    scope text, key text, subject text, sequence bigint, ttl interval = '35 days')
RETURNS text LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_accept_event';
COMMENT ON FUNCTION idem.accept_event IS
    'once() with an order for each subject: new, replay, stale or tied';
