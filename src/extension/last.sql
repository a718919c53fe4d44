--
-- The end of every script
--

-- A public function that is volatile has a side effect, unless it is listed here as one
-- that only reads.  The support function marks it for the checks in call/.
DO $$
DECLARE
    f regprocedure;
BEGIN
    FOR f IN SELECT oid FROM pg_proc
             WHERE pronamespace = 'idem'::regnamespace AND prokind = 'f' AND provolatile = 'v' AND proname !~ '^_'
               AND proname NOT IN ('peek', 'check_token', 'result', 'lock_holders', 'health', 'trace')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SUPPORT idem._plan_call', f);
    END LOOP;
END
$$;

-- These tables empty and fill again.  To give the pages back in between, vacuum
-- would lock everybody out, and cancel queries on standbys.
DO $$
DECLARE
    t regclass;
BEGIN
    FOR t IN SELECT tbl FROM idem._tables JOIN pg_class c ON c.oid = tbl
             WHERE expires AND c.relkind = 'r' AND coalesce(c.reloptions::text, '') !~ 'vacuum_truncate'
    LOOP
        EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = off, toast.vacuum_truncate = off)', t);
    END LOOP;
END
$$;

-- With the default method, compressing a large response or payload takes longer
-- than all the rest of its call.
DO $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT tbl, attname FROM idem._tables JOIN pg_attribute ON attrelid = tbl
             WHERE (atttypid = 'jsonb'::regtype OR attname IN ('response', 'body')) AND attcompression = ''
               AND EXISTS (SELECT FROM pg_settings
                           WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', c.tbl, c.attname);
    END LOOP;
END
$$;

-- Take back from new objects what PUBLIC gets anyway, and whatever default privileges
-- gave to anybody.  The schema counts as new if everything else is.
DO $$
DECLARE
    old oid[] := current_setting('idem_script.old_objects');
    o record;
BEGIN
    IF cardinality(old) > 1 THEN
        old := old || 'idem'::regnamespace::oid;
    END IF;

    FOR o IN SELECT target, 'PUBLIC' AS grantee FROM idem._objects WHERE id <> ALL (old)
             UNION
             SELECT target, a.grantee::regrole::text FROM idem._objects, aclexplode(acl) a
             WHERE id <> ALL (old) AND a.grantee NOT IN (0, owner)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', o.target, o.grantee);
    END LOOP;

    -- Nobody can call a trigger function, but creating a partition of a guarded table needs the right to.
    FOR o IN SELECT oid::regprocedure AS guard FROM pg_proc
             WHERE pronamespace = 'idem'::regnamespace AND prorettype = 'trigger'::regtype AND oid <> ALL (old)
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', o.guard);
    END LOOP;
END
$$;

-- The planner calls this for each role that uses a guarded table.
GRANT EXECUTE ON FUNCTION idem._load_library TO PUBLIC;
