--
-- Rate limits
--

CREATE OR REPLACE FUNCTION idem.rate_limit(
    name text, key text, quota int, period interval, cost int = 1,
    OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_rate_limit';
COMMENT ON FUNCTION idem.rate_limit IS
    'allow at most quota in any stretch of period: exact, durable and transactional';

CREATE OR REPLACE FUNCTION idem.throttle(
    name text, key text, rate int, period interval, burst int = NULL, cost int = 1,
    OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_throttle';
COMMENT ON FUNCTION idem.throttle IS
    'allow rate per period, and burst at once: in shared memory, not undone by ROLLBACK';

CREATE OR REPLACE FUNCTION idem.throttle_all(
    names text[], keys text[], rates int[], periods interval[], bursts int[] = NULL, costs int[] = NULL,
    OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int, OUT denied_by text)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_throttle_all';
COMMENT ON FUNCTION idem.throttle_all IS 'charge several throttles, all or none';

CREATE OR REPLACE FUNCTION idem._throttle_shortages(OUT name text, OUT denied bigint, OUT since timestamptz)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_throttle_shortages';

CREATE OR REPLACE FUNCTION idem.reset_limit(name text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_reset_limit';
COMMENT ON FUNCTION idem.reset_limit IS 'give a key its whole allowance back, in both limiters';
