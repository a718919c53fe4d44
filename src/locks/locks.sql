--
-- Named locks
--

CREATE OR REPLACE FUNCTION idem.lock(
    name text, wait interval = '10 seconds', slots int = 1, shared boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock';
COMMENT ON FUNCTION idem.lock IS 'hold a named lock until the transaction ends, or raise 55P03';

CREATE OR REPLACE FUNCTION idem.try_lock(name text, wait interval = '0', slots int = 1, shared boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_try_lock';
COMMENT ON FUNCTION idem.try_lock IS 'hold a named lock until the transaction ends, or return false';

CREATE OR REPLACE FUNCTION idem.lock_all(names text[], wait interval = '10 seconds')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock_all';
COMMENT ON FUNCTION idem.lock_all IS 'take several named locks, in an order that cannot deadlock';

CREATE OR REPLACE FUNCTION idem.lock_id(name text) RETURNS bigint
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_lock_id';
COMMENT ON FUNCTION idem.lock_id IS 'the advisory lock key of a name';

-- A semaphore's waiters are on its line, whose objsubid is LOCK_SLOT_LINE.  The one
-- at the head holds that lock, so only its statement tells since when it has waited.
CREATE OR REPLACE FUNCTION idem.lock_holders(
    name text, OUT pid int, OUT granted boolean, OUT shared boolean, OUT waiting_since timestamptz)
RETURNS SETOF record LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id bigint := idem.lock_id(name);
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (2, 4, l.virtualtransaction)
           l.pid, NOT w.waiting, l.mode = 'ShareLock',
           CASE WHEN w.waiting THEN coalesce(
               l.waitstart, (SELECT a.query_start FROM pg_stat_get_activity(l.pid) a)) END
    FROM pg_locks l, LATERAL (SELECT NOT l.granted OR l.objsubid <> 1) w (waiting)
    WHERE l.locktype = 'advisory' AND l.objsubid IN (1, @LOCK_SLOT_LINE@)
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (l.classid::bigint << 32 | l.objid::bigint) = id
      -- The head of a line that waits for the lock itself is listed there.
      AND NOT (l.objsubid <> 1 AND l.granted AND cardinality(pg_blocking_pids(l.pid)) > 0)
    ORDER BY 2 DESC, 4, l.virtualtransaction, 3;
END
$$;
COMMENT ON FUNCTION idem.lock_holders IS 'who holds a named lock, and who waits for it';
