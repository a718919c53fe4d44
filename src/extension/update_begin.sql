--
-- The start of every update
--
-- The C functions of the old catalog cannot be called here: the library lacks their symbols.
--

-- First a statement that needs the new library, so that a session with the old one locks nothing.
CREATE FUNCTION idem._outside_extension(command text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idem_outside_extension';

-- Every node of Citus runs this script, so a command need not be passed on.
CREATE FUNCTION idem._on_this_node(command text) RETURNS void
LANGUAGE plpgsql SET citus.enable_ddl_propagation = off AS $$
BEGIN
    EXECUTE command;
END
$$;

-- For a delta: drops the functions that are obsolete or change their signature.  If the current
-- definitions create one of the same name, update_end.sql restores its grants.
CREATE FUNCTION idem._drop_functions(names name[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    signatures text := (SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
                        WHERE pronamespace = 'idem'::regnamespace AND proname = ANY (names));
    dependents text;
BEGIN
    IF signatures IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || signatures;
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = 'cannot update idem, because other objects depend on functions whose signatures change',
        DETAIL = dependents,
        HINT = 'Drop those objects, update the extension, and create them again, in one transaction.';
END
$$;

-- The current definitions create the event triggers again.  A Citus worker gets our DDL before
-- it runs this script, and its old triggers would fail on that.  Citus can disable them only
-- outside this transaction, which loses nothing: they cannot run with this library.
DO $$
DECLARE
    trigger_name name;
BEGIN
    FOR trigger_name IN SELECT evtname FROM pg_event_trigger
                        WHERE oid = ANY (current_setting('idem_script.old_objects')::oid[])
    LOOP
        EXECUTE format('DROP EVENT TRIGGER %I', trigger_name);
        CONTINUE WHEN to_regclass('pg_catalog.pg_dist_node') IS NULL;
        PERFORM run_command_on_workers(format('ALTER EVENT TRIGGER %I DISABLE', trigger_name))
        WHERE citus_is_coordinator();
    END LOOP;
END
$$;

-- Transactions use the tables and views in any order, so no order of ours is free of deadlocks,
-- and under steady traffic we would never finish if we aborted ours.  So we lock them all before
-- any work, and in a deadlock cancel the others.  Their sessions are about to fail anyway.
DO $$
DECLARE
    saved_timeout text := current_setting('deadlock_timeout');
    target record;
BEGIN
    PERFORM set_config('deadlock_timeout', '10ms', true);
    FOR target IN SELECT oid::regclass AS name, relowner::regrole AS owner FROM pg_class
                    WHERE relnamespace = 'idem'::regnamespace AND relkind IN ('r', 'p', 'v')
                    ORDER BY relkind DESC, oid
    LOOP
        LOOP
            BEGIN
                -- This changes nothing.  LOCK would also lock what a view reads, such as the catalogs.
                PERFORM idem._on_this_node(format('ALTER TABLE %s OWNER TO %s', target.name, target.owner));
                EXIT;
            EXCEPTION WHEN deadlock_detected THEN
                PERFORM pg_cancel_backend(pid) FROM pg_locks
                WHERE NOT granted AND pid IN (SELECT l.pid FROM pg_locks l JOIN pg_database d ON d.oid = l.database
                                              WHERE datname = current_database() AND l.relation = target.name AND l.granted);
            END;
        END LOOP;
    END LOOP;
    PERFORM set_config('deadlock_timeout', saved_timeout, true);
END
$$;

-- For update_end.sql: each grant, by the object's name or else by the feature that it completes.
-- A role holds a feature if it was granted all its functions, or for "backup" all its tables.
SELECT set_config('idem_script.grants', coalesce(jsonb_agg(grants), '[]')::text, true)
FROM (SELECT name, NULL AS feature, a.grantee, a.is_grantable
      FROM idem._objects, aclexplode(acl) a
      WHERE privilege = 'EXECUTE' AND a.grantee <> owner
      UNION ALL
      SELECT NULL, feature, a.grantee, false
      FROM (SELECT feature, o.*, count(*) OVER (PARTITION BY feature) AS needed
            FROM idem._features JOIN idem._objects o ON o.name = ANY (names)
            WHERE privilege = 'EXECUTE' OR feature = 'backup') AS parts,
           aclexplode(acl) a
      WHERE a.privilege_type = privilege AND a.grantee <> owner
      GROUP BY feature, a.grantee, needed
      HAVING count(DISTINCT target) = needed) AS grants;
