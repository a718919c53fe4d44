--
-- Scale-out with Citus
--

-- Citus reads a view's shards with the rights of the caller, not of the view's
-- owner.  So a role may read exactly the columns of a distributed table that its
-- views use.  With "backup", which alone includes exclusion_store, it reads them all.
CREATE OR REPLACE FUNCTION idem._match_table_rights(role_id oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee_name text := CASE role_id WHEN 0 THEN 'PUBLIC' ELSE role_id::regrole::text END;
    held oid[] := ARRAY(SELECT id FROM idem._objects, aclexplode(acl) a
                        WHERE a.grantee = role_id AND a.privilege_type = 'SELECT');
    backup boolean := 'idem.exclusion_store'::regclass = ANY (held);
    t record;
BEGIN
    FOR t IN
        WITH RECURSIVE used (relid, attnum) AS (
            SELECT unnest(held), 0
            UNION
            SELECT d.refobjid, d.refobjsubid
            FROM used
            JOIN pg_rewrite r ON r.ev_class = used.relid
            JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass)
        SELECT tbl, tbl = ANY (held) AS has_table,
               string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (
                   WHERE (attrelid, attnum) IN (TABLE used) AND NOT backup) AS needs,
               string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (
                   WHERE role_id IN (SELECT grantee FROM aclexplode(attacl))) AS has
        FROM idem._tables JOIN pg_class c ON c.oid = tbl JOIN pg_attribute ON attrelid = tbl AND attnum > 0
        WHERE c.relowner <> role_id AND idem._is_distributed(tbl)
        GROUP BY tbl
    LOOP
        CONTINUE WHEN t.has_table = backup AND t.has IS NOT DISTINCT FROM t.needs;
        EXECUTE format('REVOKE SELECT ON %s FROM %s', t.tbl, grantee_name);
        IF backup OR t.needs IS NOT NULL THEN
            EXECUTE format('GRANT SELECT %s ON %s TO %s', '(' || t.needs || ')', t.tbl, grantee_name);
        END IF;
    END LOOP;
    RETURN true;
END
$$;

-- Citus repeats a GRANT on the workers only for objects in its catalog, and it
-- lists no function or view of an extension there by itself.  No command adds them:
-- create_distributed_function() rejects an extension's function that has no
-- distribution argument.
CREATE OR REPLACE FUNCTION idem._distribute_rights() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    INSERT INTO pg_dist_object (classid, objid, objsubid)
    SELECT tableoid, oid, 0 FROM pg_proc WHERE pronamespace = 'idem'::regnamespace
    UNION ALL
    SELECT tableoid, oid, 0 FROM pg_class WHERE relnamespace = 'idem'::regnamespace AND relkind = 'v'
    ON CONFLICT DO NOTHING;

    FOR command IN
        SELECT format('GRANT %s ON %s TO %s', privilege, target,
                      string_agg(CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', '))
        FROM idem._objects, aclexplode(acl) a
        WHERE a.grantee <> owner AND a.privilege_type = privilege
        GROUP BY privilege, target
    LOOP
        EXECUTE command;
    END LOOP;

    PERFORM idem._match_table_rights(grantee)
    FROM (SELECT DISTINCT a.grantee FROM idem._objects, aclexplode(acl) a) AS grantees;
    RETURN true;
END
$$;

-- For a worker, which otherwise refuses to read a table that is not distributed.
CREATE OR REPLACE FUNCTION idem._has_own_rows(tbl regclass, OUT found_any boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET idem.check_placement = off AS $$
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s)', tbl) INTO found_any;
END
$$;

-- Distributes a table by its first column, beside "leader" or else in a group of its own.
--
-- No table of a user may join that group: the store reaches shards as their owner,
-- and Citus lets only one role write to a group's shards in a transaction.  But
-- Citus puts a new table in the first group with its type's collation and the
-- default number of shards.  So ours have another collation, or one more shard.
CREATE OR REPLACE FUNCTION idem._distribute_table(tbl regclass, leader regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET idem.allow_drop = on AS $$
DECLARE
    shards int := greatest(current_setting('citus.shard_count')::int, 2);
    col record;
    worker record;
BEGIN
    -- Each worker has had a table of its own until now, whose rows would be hidden.
    FOR worker IN SELECT * FROM run_command_on_workers(format('SELECT idem._has_own_rows(%L)', tbl))
                  WHERE result IS DISTINCT FROM 'f'
    LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot distribute %s, because of worker %s:%s', tbl, worker.nodename, worker.nodeport),
            DETAIL = CASE WHEN worker.success THEN 'That worker has rows of its own in the table.'
                          ELSE worker.result END,
            HINT = 'Each worker needs the extension, committed, with this table empty.  '
                   'With idem.check_placement = off, a superuser can read and delete its rows there.';
    END LOOP;

    SELECT attname, attcollation INTO col FROM pg_attribute WHERE attrelid = tbl AND attnum = 1;
    IF leader IS NOT NULL THEN
        PERFORM create_distributed_table(tbl, col.attname::text, colocate_with => leader::text);
    ELSE
        PERFORM create_distributed_table(tbl, col.attname::text, colocate_with => 'none',
                                         shard_count => shards + (col.attcollation = 0)::int);
        -- Only this records the column's own collation.
        PERFORM update_distributed_table_colocation(tbl, colocate_with => 'none');
    END IF;
    PERFORM truncate_local_data_after_distributing_table(tbl);
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION idem.distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    tables regclass[];
    leaders regclass[];
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be superuser to call idem.distribute()', HINT = 'Connect as a superuser.';
    ELSIF NOT idem._has_citus() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idem.distribute() needs Citus', HINT = 'Create the extension citus in this database.';
    ELSIF NOT citus_is_coordinator() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idem.distribute() cannot run on a worker', HINT = 'Connect to the coordinator.';
    END IF;

    -- Citus can follow a table's creation with a GRANT only over one connection to each node.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);

    SELECT array_agg(tbl ORDER BY leader NULLS FIRST, tbl), array_agg(leader ORDER BY leader NULLS FIRST, tbl)
    INTO tables, leaders
    FROM idem._tables, to_regclass('idem.' || colocated_with) AS leader
    WHERE idem._awaits_distribution(tbl);

    IF tables IS NOT NULL THEN
        IF current_setting('citus.shard_replication_factor')::int <> 1 THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'idem.distribute() does not support replicated shards',
                HINT = 'Set citus.shard_replication_factor to 1.';
        END IF;

        -- Citus's own lock admits readers, and an open claim that has no row yet is only that.
        EXECUTE format('LOCK TABLE %s', array_to_string(tables, ', '));
    END IF;

    PERFORM idem._protect_tables(distributing => tables);
    FOR i IN 1 .. coalesce(cardinality(tables), 0) LOOP
        PERFORM idem._distribute_table(tables[i], leaders[i]);
    END LOOP;

    PERFORM idem._distribute_rights();
    RETURN tables IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idem.distribute IS 'spread idem''s tables over the nodes of a Citus cluster';
