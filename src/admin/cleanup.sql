--
-- Deleting expired rows
--

-- Where a table's rows are: in itself, in its partitions, or in Citus's shards of these.
CREATE OR REPLACE FUNCTION idem._heaps(tbl regclass, OUT heap text, OUT node text, OUT port int)
RETURNS SETOF record LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaf regclass;
BEGIN
    FOR leaf IN SELECT oid FROM pg_class
                WHERE relkind = 'r' AND (oid = tbl OR relispartition AND pg_partition_root(oid) = tbl)
    LOOP
        IF idem._has_citus() THEN
            RETURN QUERY SELECT shard_name(leaf, shardid), p.nodename, p.nodeport
                         FROM pg_dist_shard s JOIN pg_dist_shard_placement p USING (shardid)
                         WHERE s.logicalrelid = leaf;
            CONTINUE WHEN FOUND;
        END IF;
        RETURN QUERY SELECT leaf::text, NULL, NULL::int;
    END LOOP;
END
$$;

-- One batch: deletes up to max_rows expired rows from the 64 pages that start at
-- "page".  Walking by page reads in sequence and needs no index, which every
-- write would have to pay for.  "kept" counts the rows left behind, "earliest" is
-- when the first of them expires, and "next_page" is NULL at the end.
--
-- The rows that the table's before_cleanup function keeps (store/registry.h) count as
-- deleted, since that is the same amount of work.
--
-- It skips locked rows, and gives up on a locked table before a deadlock check
-- could choose somebody else as the victim.
CREATE OR REPLACE FUNCTION idem._sweep_pages(
    heap regclass, page bigint, cutoff timestamptz, max_rows bigint, before_cleanup name,
    OUT deleted bigint, OUT kept bigint, OUT earliest timestamptz, OUT next_page bigint)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_tidscan = on SET jit = off
SET lock_timeout = '50ms' AS $$
DECLARE
    stop bigint := page + 64;
    pages text := format('ONLY %s WHERE ctid >= ''(%s,0)'' AND ctid < ''(%s,0)''', heap, page, stop);
    expired bigint;
    victims tid[];
    removed bigint;
BEGIN
    deleted := 0;
    EXECUTE format('SELECT count(*), count(*) FILTER (WHERE keep_until <= $1),
                           min(keep_until) FILTER (WHERE keep_until > $1) FROM %s', pages)
        INTO kept, expired, earliest USING cutoff;

    IF expired > 0 THEN
        EXECUTE format('SELECT ARRAY(SELECT ctid FROM %s AND keep_until <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)', pages)
            INTO victims USING cutoff, max_rows;

        IF before_cleanup IS NOT NULL THEN
            EXECUTE format('SELECT row_count, least(earliest, $4) FROM idem.%I($1, $2, $3)', before_cleanup)
                INTO deleted, earliest USING heap, victims, cutoff, earliest;
        END IF;

        -- The subquery keeps the planner from estimating each of these tids.
        EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY ((SELECT $1)::tid[])', heap) USING victims;
        GET DIAGNOSTICS removed = ROW_COUNT;
        deleted := deleted + removed;
        kept := kept - deleted;
    END IF;

    IF deleted < expired AND deleted = max_rows THEN
        SELECT 0, page INTO kept, next_page;
        RETURN;
    ELSIF deleted < expired THEN
        earliest := cutoff;
    END IF;
    IF stop * current_setting('block_size')::int < pg_relation_size(heap) THEN
        next_page := stop;
    END IF;
EXCEPTION WHEN lock_not_available OR serialization_failure THEN
    SELECT 0, 0, cutoff, NULL INTO deleted, kept, earliest, next_page;
END
$$;

-- The same, on the node that has the heap.  Citus itself cannot skip locked rows
-- across shards, and would lock whole shards to delete from several.
CREATE OR REPLACE FUNCTION idem._sweep(
    heap text, node text, port int, before_cleanup name, page bigint, cutoff timestamptz, max_rows bigint,
    OUT deleted bigint, OUT kept bigint, OUT earliest timestamptz, OUT next_page bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer record;
BEGIN
    IF node IS NULL THEN
        SELECT * INTO deleted, kept, earliest, next_page
        FROM idem._sweep_pages(heap::regclass, page, cutoff, max_rows, before_cleanup);
        RETURN;
    END IF;

    SELECT * INTO answer FROM master_run_on_worker(ARRAY[node], ARRAY[port], ARRAY[
        format('SELECT pg_catalog.to_json(s) FROM idem._sweep_pages(%L, %s, %L, %s, %L) s',
               heap, page, to_json(cutoff) #>> '{}', max_rows, before_cleanup)], false);
    IF NOT answer.success THEN
        RAISE connection_exception USING
            MESSAGE = format('could not clean up %s on %s:%s', heap, node, port),
            DETAIL = answer.result;
    END IF;
    SELECT * INTO deleted, kept, earliest, next_page
    FROM json_to_record(answer.result::json)
         AS s (deleted bigint, kept bigint, earliest timestamptz, next_page bigint);
END
$$;

-- A subscriber is left to its publisher.  That may renew an expired row with an
-- UPDATE, which would be lost here if the row were gone.
CREATE OR REPLACE FUNCTION idem.purge(max_rows bigint = 10000) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff timestamptz := clock_timestamp();
    total bigint := 0;
    h record;
    page bigint;
BEGIN
    IF max_rows IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'max_rows of idem.purge() must not be null', HINT = 'Pass a value for max_rows.';
    ELSIF max_rows < 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_rows of idem.purge() must not be negative', HINT = 'Pass the maximum number of rows to delete in this call.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot execute idem.purge() in a read-only transaction',
            HINT = 'Make this call in a read-write transaction on the primary.';
    END IF;

    FOR h IN SELECT heap, node, port, before_cleanup FROM idem._tables, idem._heaps(tbl) WHERE expires AND NOT subscribed LOOP
        page := 0;
        WHILE page IS NOT NULL AND total < max_rows LOOP
            SELECT total + deleted, next_page INTO total, page
            FROM idem._sweep(h.heap, h.node, h.port, h.before_cleanup, page, cutoff, max_rows - total);
        END LOOP;
    END LOOP;
    RETURN total;
END
$$;
COMMENT ON FUNCTION idem.purge IS 'delete expired rows now, and say how many';
