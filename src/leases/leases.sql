--
-- Leases
--

CREATE OR REPLACE FUNCTION idem.acquire_lease(
    name text, ttl interval, wait interval = '0', slots int = 1, holder text = NULL,
    in_transaction boolean = false)
RETURNS bigint LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_acquire_lease';
COMMENT ON FUNCTION idem.acquire_lease IS
    'take a lease that outlives the connection: its fence, or NULL if it is held';

CREATE OR REPLACE FUNCTION idem.renew_lease(name text, fence bigint, ttl interval)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_renew_lease';
COMMENT ON FUNCTION idem.renew_lease IS 'make a lease last ttl from now; false if it was lost';

CREATE OR REPLACE FUNCTION idem.release_lease(name text, fence bigint)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_release_lease';
COMMENT ON FUNCTION idem.release_lease IS 'end a lease; false if it was lost';

CREATE OR REPLACE FUNCTION idem.check_lease(name text, fence bigint)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_lease';
COMMENT ON FUNCTION idem.check_lease IS
    'raise lease_lost unless a lease is held, and block a takeover until the transaction ends';

CREATE OR REPLACE VIEW idem.leases AS
SELECT name, slot, fence, holder, acquired_at, expires_at
FROM idem.lease_store
WHERE expires_at > clock_timestamp();
COMMENT ON VIEW idem.leases IS 'leases that are held now';
