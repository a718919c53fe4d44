/* idem--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION idem" to load this file. \quit

-- Whoever owns the schema could swap the objects in it, and a function or
-- operator that was planted there could be chosen instead of ours.
DO $$
DECLARE
    home pg_catalog.oid := 'idem'::pg_catalog.regnamespace;
BEGIN
    IF EXISTS (SELECT
               FROM (SELECT oid, nspowner FROM pg_catalog.pg_namespace
                     UNION ALL SELECT pronamespace, proowner FROM pg_catalog.pg_proc
                     UNION ALL SELECT oprnamespace, oprowner FROM pg_catalog.pg_operator
                     UNION ALL SELECT typnamespace, typowner FROM pg_catalog.pg_type) o (schema, owner)
               JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) o.owner
               WHERE o.schema OPERATOR(pg_catalog.=) home AND NOT r.rolsuper) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "idem", or something in it, is not owned by a superuser',
            HINT = 'Drop or rename that schema, and create the extension again.';
    END IF;
END
$$;

-- A table starts with the column that Citus distributes it by.  But a primary
-- key starts with the client's key, unless views need it to find a whole queue or
-- book.  That settles most comparisons at once, and keys that grow with time, such
-- as UUIDv7, go to one page instead of one for each scope.

--
-- Idempotency keys
--

CREATE TABLE idem.key_store (
    scope       text COLLATE "C",
    key         text COLLATE "C",
    request     bytea,              -- SHA-256; NULL for a NULL request

    -- A finished key.  An abandoned one has a keep_until of -infinity.
    response    text,
    headers     jsonb,
    status      int,
    attempt     bigint NOT NULL,
    keep_until  timestamptz,

    -- An unfinished, leased key.
    lease_until timestamptz,
    ttl         bigint,             -- microseconds, to count from completion
    claimed_in  xid8,
    tries       int,
    step        text,
    state       jsonb,

    PRIMARY KEY (key, scope)
);
CREATE INDEX key_store_leased ON idem.key_store (lease_until, scope, key)
    WHERE lease_until IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('idem.key_store', '');

CREATE TABLE idem.once_store (
    scope      text COLLATE "C",
    key        text COLLATE "C",
    keep_until timestamptz NOT NULL,
    PRIMARY KEY (key, scope)
);
SELECT pg_catalog.pg_extension_config_dump('idem.once_store', '');

CREATE FUNCTION idem.claim(
    scope text, key text, request text, ttl interval = '24 hours', lease interval = NULL,
    wait interval = '0', state jsonb = NULL,
    OUT outcome text, OUT status int, OUT response text, OUT headers jsonb,
    OUT attempt bigint, OUT retry_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim';
COMMENT ON FUNCTION idem.claim IS
    'claim an idempotency key: new, replay, in_progress, in_doubt or mismatch';

CREATE FUNCTION idem.complete(
    scope text, key text, response text, status int = 200, headers jsonb = NULL,
    attempt bigint = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_complete';
COMMENT ON FUNCTION idem.complete IS 'store the response to a claimed key, for duplicates to replay';

CREATE FUNCTION idem.abandon(scope text, key text, attempt bigint = NULL, forget boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_abandon';
COMMENT ON FUNCTION idem.abandon IS 'give up a claimed key, because nothing happened';

CREATE FUNCTION idem.checkpoint(
    scope text, key text, attempt bigint, step text, state jsonb = NULL, lease interval = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_checkpoint';
COMMENT ON FUNCTION idem.checkpoint IS 'store the step that a leased claim has reached';

CREATE FUNCTION idem.recover(
    INOUT scope text = NULL, INOUT key text = NULL, scope_prefix text = '',
    lease interval = '1 minute', max_count int = 1,
    OUT attempt bigint, OUT step text, OUT state jsonb, OUT tries int)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_recover';
COMMENT ON FUNCTION idem.recover IS 'take over keys whose lease ran out';

CREATE FUNCTION idem.peek(
    scope text, key text,
    OUT outcome text, OUT status int, OUT response text, OUT headers jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_peek';
COMMENT ON FUNCTION idem.peek IS 'look at a key without claiming it';

CREATE FUNCTION idem.run(
    scope text, key text, statement text, args jsonb = '[]', ttl interval = '24 hours',
    wait interval = '5 seconds',
    OUT outcome text, OUT status int, OUT response text, OUT retry_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_run';
COMMENT ON FUNCTION idem.run IS 'run one SQL statement once for a key, and replay its rows as JSON';

CREATE FUNCTION idem.once(scope text, key text, ttl interval = '35 days')
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_once';
COMMENT ON FUNCTION idem.once IS 'true the first time that an event is handled, false afterwards';

CREATE FUNCTION idem.fingerprint(value text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint';
COMMENT ON FUNCTION idem.fingerprint IS 'SHA-256 of text as UTF-8, in hex';

CREATE FUNCTION idem.fingerprint_json(value jsonb) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint_json';
COMMENT ON FUNCTION idem.fingerprint_json IS 'SHA-256 of JSON by value, in hex';

CREATE FUNCTION idem.fingerprint_bytes(value bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint_bytes';
COMMENT ON FUNCTION idem.fingerprint_bytes IS 'SHA-256 of bytes, in hex';

CREATE VIEW idem.keys AS
SELECT scope, key,
       CASE WHEN keep_until IS NOT NULL THEN 'replay'
            WHEN lease_until > clock_timestamp() THEN 'in_progress'
            ELSE 'in_doubt' END AS outcome,
       status, response, headers, attempt, step, state, tries, lease_until,
       keep_until AS expires_at
FROM idem.key_store
WHERE lease_until IS NOT NULL OR keep_until > clock_timestamp();
COMMENT ON VIEW idem.keys IS 'idempotency keys that are leased, or finished and not expired';

CREATE VIEW idem.in_doubt AS
SELECT scope, key, attempt, step, state, tries, lease_until
FROM idem.key_store
WHERE lease_until <= clock_timestamp();
COMMENT ON VIEW idem.in_doubt IS 'keys whose lease ran out, waiting for idem.recover()';

--
-- Locks and leases
--

CREATE FUNCTION idem.lock(
    name text, wait interval = '10 seconds', slots int = 1, shared boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock';
COMMENT ON FUNCTION idem.lock IS 'hold a named lock until the transaction ends, or raise 55P03';

CREATE FUNCTION idem.try_lock(name text, wait interval = '0', slots int = 1, shared boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_try_lock';
COMMENT ON FUNCTION idem.try_lock IS 'hold a named lock until the transaction ends, or return false';

CREATE FUNCTION idem.lock_all(names text[], wait interval = '10 seconds')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock_all';
COMMENT ON FUNCTION idem.lock_all IS 'take several named locks, in an order that cannot deadlock';

CREATE FUNCTION idem.lock_id(name text) RETURNS bigint
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_lock_id';
COMMENT ON FUNCTION idem.lock_id IS 'the advisory lock key of a name';

-- A semaphore's waiters are on its line, whose objsubid is LOCK_SLOT_LINE.  The one
-- at the head holds that lock, so only its statement tells since when it has waited.
CREATE FUNCTION idem.lock_holders(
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
    WHERE l.locktype = 'advisory' AND l.objsubid IN (1, x'1d02'::int)
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (l.classid::bigint << 32 | l.objid::bigint) = id
      -- The head of a line that waits for the lock itself is listed there.
      AND NOT (l.objsubid <> 1 AND l.granted AND cardinality(pg_blocking_pids(l.pid)) > 0)
    ORDER BY 2 DESC, 4, l.virtualtransaction, 3;
END
$$;
COMMENT ON FUNCTION idem.lock_holders IS 'who holds a named lock, and who waits for it';

CREATE TABLE idem.lease_store (
    name        text COLLATE "C",
    slot        int,
    fence       bigint NOT NULL,
    holder      text,
    acquired_at timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,   -- -infinity once released
    keep_until  timestamptz NOT NULL,
    PRIMARY KEY (name, slot)
);
SELECT pg_catalog.pg_extension_config_dump('idem.lease_store', '');

CREATE FUNCTION idem.acquire_lease(
    name text, ttl interval, wait interval = '0', slots int = 1, holder text = NULL)
RETURNS bigint LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_acquire_lease';
COMMENT ON FUNCTION idem.acquire_lease IS
    'take a lease that outlives the connection: its fence, or NULL if it is held';

CREATE FUNCTION idem.renew_lease(name text, fence bigint, ttl interval)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_renew_lease';
COMMENT ON FUNCTION idem.renew_lease IS 'make a lease last ttl from now; false if it was lost';

CREATE FUNCTION idem.release_lease(name text, fence bigint)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_release_lease';
COMMENT ON FUNCTION idem.release_lease IS 'end a lease; false if it was lost';

CREATE FUNCTION idem.check_lease(name text, fence bigint)
RETURNS boolean LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_lease';
COMMENT ON FUNCTION idem.check_lease IS
    'raise lease_lost unless a lease is held, and block a takeover until the transaction ends';

CREATE VIEW idem.leases AS
SELECT name, slot, fence, holder, acquired_at, expires_at
FROM idem.lease_store
WHERE expires_at > clock_timestamp();
COMMENT ON VIEW idem.leases IS 'leases that are held now';

--
-- Guards: what state machines, versions and ledger tables have in common
--
-- A guard is a few triggers that call idem._<kind>_guard().  They hold all its
-- rules, so it goes wherever the table's definition goes.  A trigger that is
-- about a column mentions it in its WHEN clause, not in its arguments: then
-- PostgreSQL follows renames, renumbers it for partitions and restores, and
-- refuses to drop or retype the column behind the guard's back.
--

-- Without the copies that PostgreSQL makes for partitions, though those count towards "enabled".
CREATE VIEW idem._guard_triggers AS
SELECT t.tgrelid::regclass AS tbl,
       substring(p.proname::text FROM '^_(.*)_guard$') COLLATE "default" AS kind,
       t.tgname AS name,
       ARRAY(SELECT a.attname
             FROM pg_catalog.pg_attribute a
             WHERE a.attrelid = t.tgrelid
               AND a.attnum IN (SELECT d.refobjsubid
                                FROM pg_catalog.pg_depend d
                                WHERE d.classid = t.tableoid AND d.objid = t.oid
                                  AND d.refobjid = t.tgrelid)
             ORDER BY a.attnum) AS columns,
       convert_from(substr(t.tgargs, 1, greatest(position('\x00'::bytea IN t.tgargs) - 1, 0)),
                    getdatabaseencoding()) COLLATE "default" AS rules,
       t.tgenabled IN ('O', 'A') AND NOT EXISTS (
           SELECT FROM pg_catalog.pg_partition_tree(t.tgrelid) part
           JOIN pg_catalog.pg_trigger c ON c.tgrelid = part.relid AND c.tgname = t.tgname
           WHERE c.tgenabled NOT IN ('O', 'A')) AS enabled
FROM pg_catalog.pg_trigger t
JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
WHERE p.pronamespace = 'idem'::regnamespace AND p.proname ~ '^_.*_guard$' AND t.tgparentid = 0;

-- A table has one guard of each kind, but one state machine for each column.
CREATE VIEW idem.guards AS
SELECT tbl, kind, max(columns) AS columns, nullif(max(rules), '') AS rules,
       bool_and(enabled) AS enabled, array_agg(name ORDER BY name) AS triggers
FROM idem._guard_triggers g
WHERE NOT EXISTS (SELECT FROM idem._guard_triggers root
                  WHERE root.tbl = pg_partition_root(g.tbl) AND root.tbl <> g.tbl
                    AND root.kind = g.kind)
GROUP BY tbl, kind, CASE kind WHEN 'state_machine' THEN columns END;
COMMENT ON VIEW idem.guards IS 'the state machines, versions, ledgers and exclusions on tables';

-- Checks that the caller owns the table, and keeps writers and other changes to its guards out.
CREATE FUNCTION idem._lock_own_table(tbl regclass, adding boolean) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock_own_table';

-- Drops a guard's triggers, other than those to keep, and says whether there were any.
CREATE FUNCTION idem._drop_guard(tbl regclass, kind text, col name = NULL, keep name[] = '{}')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    trigger_name name;
BEGIN
    FOR trigger_name IN
        SELECT g.name FROM idem._guard_triggers g
        WHERE g.tbl = _drop_guard.tbl AND g.kind = _drop_guard.kind
          AND (col IS NULL OR col = ANY (g.columns)) AND g.name <> ALL (keep)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', trigger_name, tbl);
    END LOOP;
    RETURN FOUND;
END
$$;

CREATE FUNCTION idem._watch_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_watch_ddl';

CREATE EVENT TRIGGER idem_watch_ddl ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
EXECUTE FUNCTION idem._watch_ddl();
COMMENT ON EVENT TRIGGER idem_watch_ddl IS 'keeps inheritance and partitioning from getting around a guard';

--
-- State machines, versions and ETags
--
-- Triggers fire in the order of their names.  Ours start with "!" to judge a
-- write before other AFTER triggers act on it, and with "~" to see what other
-- BEFORE triggers made of it.  The planner folds "true OR ..." away; it is there
-- to tie the trigger to its column.
--

CREATE TABLE idem.state_change_store (
    tbl        regclass,
    key        text COLLATE "C",
    changed_at timestamptz,
    xact       bigint,
    col        text COLLATE "C" NOT NULL,
    from_state text COLLATE "C",    -- NULL for an INSERT
    to_state   text COLLATE "C" NOT NULL,
    changed_by text COLLATE "C" NOT NULL,
    PRIMARY KEY (tbl, key, changed_at, xact)
);
-- A table that is gone has no name to restore its rows by.
SELECT pg_catalog.pg_extension_config_dump('idem.state_change_store',
    'WHERE tbl::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');

CREATE FUNCTION idem._state_machine_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_state_machine_guard';

CREATE FUNCTION idem._version_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_version_guard';

CREATE FUNCTION idem._state_rules(tbl regclass, col name, rules jsonb) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_state_rules';

CREATE FUNCTION idem._check_version_column(tbl regclass, col name, style text) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_check_version_column';

-- Gives a guard these row triggers, each [name, events, condition], unless it has
-- them.  Replacing a trigger, unlike dropping it, does not lock readers out.
CREATE FUNCTION idem._put_guard(tbl regclass, kind text, col name, rules text, triggers text[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t text[];
    own boolean;
    intact boolean;
    changed boolean := false;
    names name[];
BEGIN
    FOREACH t SLICE 1 IN ARRAY triggers LOOP
        names := names || t[1]::name;
        SELECT g.kind = _put_guard.kind, g.enabled AND g.rules = _put_guard.rules AND g.columns = ARRAY[col]
        INTO own, intact
        FROM idem._guard_triggers g
        WHERE g.tbl = _put_guard.tbl AND g.name = t[1];
        CONTINUE WHEN own AND intact;

        EXECUTE format('CREATE %s TRIGGER %I %s ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION idem.%I(%L)',
                       CASE WHEN own THEN 'OR REPLACE' END, t[1], format(t[2], col), tbl,
                       format(t[3], col), '_' || kind || '_guard', rules);
        changed := true;
    END LOOP;
    RETURN idem._drop_guard(tbl, kind, CASE kind WHEN 'state_machine' THEN col END, names) OR changed;
END
$$;

CREATE FUNCTION idem.add_state_machine(
    tbl regclass, col name, transitions jsonb, initial text[] = NULL,
    allow_repeats boolean = false, history boolean = false)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rules text;
    stem text;
    triggers text[];
BEGIN
    PERFORM idem._lock_own_table(tbl, adding => true);
    IF transitions IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'transitions must not be null', HINT = 'Pass a value for transitions.';
    END IF;
    rules := idem._state_rules(tbl, col, jsonb_build_object(
        'transitions', transitions, 'initial', initial, 'allow_repeats', allow_repeats, 'history', history));

    -- Numbered, since a column's name can pass to another: the first that no other column's machine has.
    FOR n IN 1 .. 1600 LOOP
        stem := 'idem_state_' || n;
        EXIT WHEN NOT EXISTS (
            SELECT FROM idem._guard_triggers g
            WHERE g.tbl = add_state_machine.tbl AND g.columns <> ARRAY[col]
              AND g.name IN ('!' || stem, '!' || stem || '_move', '~' || stem));
    END LOOP;
    SELECT coalesce(min(substr(g.name, 2)), stem) INTO stem
    FROM idem._guard_triggers g
    WHERE g.tbl = add_state_machine.tbl AND g.columns = ARRAY[col] AND g.name ~ '^!idem_state_\d+$';

    triggers := ARRAY[['!' || stem, 'AFTER INSERT OR UPDATE', 'true OR NEW.%I IS NULL']];
    IF pg_partition_root(tbl) = tbl THEN
        triggers := triggers || ARRAY[['!' || stem || '_move', 'AFTER DELETE', 'true OR OLD.%I IS NULL'],
                                      ['~' || stem, 'BEFORE UPDATE OF %I', 'true OR NEW.%I IS NULL']];
    END IF;
    RETURN idem._put_guard(tbl, 'state_machine', col, rules, triggers);
END
$$;
COMMENT ON FUNCTION idem.add_state_machine IS
    'make a column refuse illegal, repeated and stale transitions';

CREATE FUNCTION idem.remove_state_machine(tbl regclass, col name)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idem._lock_own_table(tbl, adding => false);
    IF col IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'col must not be null', HINT = 'Pass a value for col.';
    ELSIF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = col) THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', col, tbl),
            HINT = 'Pass the name as it is stored, without double quotes.';
    END IF;
    RETURN idem._drop_guard(tbl, 'state_machine', col);
END
$$;
COMMENT ON FUNCTION idem.remove_state_machine IS 'take the state machine off a column';

CREATE FUNCTION idem.can_transition(tbl regclass, col name, from_state text, to_state text)
RETURNS boolean LANGUAGE c STABLE PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_can_transition';
COMMENT ON FUNCTION idem.can_transition IS 'is this edge declared?';

CREATE FUNCTION idem.state_diagram(tbl regclass, col name)
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_state_diagram';
COMMENT ON FUNCTION idem.state_diagram IS 'a state machine as a Mermaid diagram';

CREATE FUNCTION idem.add_version(tbl regclass, col name, style text = 'increment')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idem._lock_own_table(tbl, adding => true);
    PERFORM idem._check_version_column(tbl, col, style);
    RETURN idem._put_guard(tbl, 'version', col, style, ARRAY[
        ['!idem_version_given', 'BEFORE UPDATE OF %I',
         'coalesce(NEW.%1$I, 0) ' || CASE style WHEN 'echo' THEN '<>' ELSE '<=' END || ' coalesce(OLD.%1$I, 0)'],
        ['~idem_version', 'BEFORE UPDATE', 'true OR NEW.%I IS NULL'],
        ['!idem_version', 'AFTER UPDATE', '(NEW.%1$I > OLD.%1$I) IS NOT TRUE']]
        || CASE WHEN pg_partition_root(tbl) = tbl THEN ARRAY[
            ['!idem_version_move', 'AFTER DELETE', 'true OR OLD.%I IS NULL'],
            ['!idem_version_moved', 'AFTER INSERT', 'true OR NEW.%I IS NULL']] END);
END
$$;
COMMENT ON FUNCTION idem.add_version IS 'make a version column catch lost updates';

CREATE FUNCTION idem.remove_version(tbl regclass)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idem._lock_own_table(tbl, adding => false);
    RETURN idem._drop_guard(tbl, 'version');
END
$$;
COMMENT ON FUNCTION idem.remove_version IS 'stop checking and bumping the version of a table';

-- Only renaming what a value refers to, such as an enum's label, changes a tag.
-- Citus lets no function but an IMMUTABLE one read columns in an UPDATE.
CREATE FUNCTION idem.etag(value anyelement) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_etag';
COMMENT ON FUNCTION idem.etag IS 'a strong entity tag of a row or a value';

CREATE FUNCTION idem.if_match(header text, etag text, lenient boolean = false) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'idem_if_match';
COMMENT ON FUNCTION idem.if_match IS 'may a request with this If-Match header proceed?';

CREATE FUNCTION idem.if_none_match(header text, etag text) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'idem_if_none_match';
COMMENT ON FUNCTION idem.if_none_match IS 'may a request with this If-None-Match header proceed?';

CREATE VIEW idem.transitions AS
SELECT g.tbl, g.columns[1] AS col, edge.key AS from_state, target.state AS to_state
FROM (SELECT * FROM idem.guards WHERE kind = 'state_machine' OFFSET 0) g,
     jsonb_each(g.rules::jsonb -> 'transitions') edge,
     jsonb_array_elements_text(edge.value) target (state);
COMMENT ON VIEW idem.transitions IS 'the declared edges of every state machine';

-- The history of a table says much about its rows, so it is for those who can read them all.
CREATE VIEW idem.state_changes WITH (security_barrier) AS
SELECT tbl, col, key, from_state, to_state, changed_at, changed_by, xact
FROM idem.state_change_store
WHERE has_table_privilege(tbl::oid, 'SELECT') AND NOT row_security_active(tbl::oid);
COMMENT ON VIEW idem.state_changes IS 'the transitions of state machines that keep a history';

--
-- Ledger tables
--

-- Locks on keys, for exclusions.  A row is deleted by the transaction that inserts it.
-- The table is logged because a prepared transaction must keep its locks through a crash.
CREATE TABLE idem.exclusion_store (
    hash bigint PRIMARY KEY
);
SELECT pg_catalog.pg_extension_config_dump('idem.exclusion_store', '');

CREATE FUNCTION idem._ledger_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ledger_guard';

CREATE FUNCTION idem._exclusion_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_exclusion_guard';

CREATE FUNCTION idem.add_ledger(tbl regclass, key_columns name[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_ledger';
COMMENT ON FUNCTION idem.add_ledger IS 'make a table append-only, with each key stored once';

CREATE FUNCTION idem.remove_ledger(tbl regclass) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_ledger';
COMMENT ON FUNCTION idem.remove_ledger IS 'allow changes to a ledger table again';

CREATE FUNCTION idem.record(tbl regclass, fact jsonb, ignore name[] = '{}', OUT outcome text, OUT fact jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_record';
COMMENT ON FUNCTION idem.record IS 'insert a fact into a ledger table, or get the stored one: new or replay';

CREATE FUNCTION idem.add_exclusion(tables regclass[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_exclusion';
COMMENT ON FUNCTION idem.add_exclusion IS 'allow each key in at most one of these ledger tables';

CREATE FUNCTION idem.remove_exclusion(tables regclass[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_exclusion';
COMMENT ON FUNCTION idem.remove_exclusion IS 'let these ledger tables share keys again';

CREATE FUNCTION idem._watch_partitions() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_watch_partitions';

CREATE EVENT TRIGGER idem_watch_partitions ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
EXECUTE FUNCTION idem._watch_partitions();
COMMENT ON EVENT TRIGGER idem_watch_partitions IS 'extends a ledger table''s rules to its new partitions';

-- A partition that a replication tool creates must be guarded too.
ALTER EVENT TRIGGER idem_watch_partitions ENABLE ALWAYS;

--
-- Money
--

-- An account's row lock guards its postings, holds and refunds too.
CREATE TABLE idem.account_store (
    book        text COLLATE "C",
    account     text COLLATE "C",
    currency    text COLLATE "C" NOT NULL,
    min_balance bigint,
    balance     bigint NOT NULL,
    held        bigint NOT NULL,        -- by holds in state 'open', expired or not
    next_expiry timestamptz NOT NULL,   -- none of those expires earlier
    entries     bigint NOT NULL,
    changed_at  timestamptz NOT NULL,   -- grows with every change, whatever the clock does
    PRIMARY KEY (book, account)
) WITH (fillfactor = 80);
SELECT pg_catalog.pg_extension_config_dump('idem.account_store', '');

-- One row is both entries of a leg, and never changes.  A hold has a row here,
-- without pages or balances, so that one index keeps all the keys of a book.
CREATE TABLE idem.posting_store (
    book         text COLLATE "C",
    key          text COLLATE "C",
    leg          smallint,
    legs         smallint NOT NULL,
    kind         "char" NOT NULL,       -- transfer, post, hold, capture, refund
    from_account text COLLATE "C" NOT NULL,
    to_account   text COLLATE "C" NOT NULL,
    from_page    int,
    to_page      int,
    amount       bigint NOT NULL,
    from_balance bigint,
    to_balance   bigint,
    posted_at    timestamptz NOT NULL,  -- later than any earlier posting of either account

    -- The rest of the call, in its first leg, to tell a repeat from a mismatch.
    ttl          bigint,                -- microseconds
    asked        bigint,                -- the amount argument of a capture or refund
    origin       text COLLATE "C",      -- its hold_key or transfer_key, in every leg
    metadata     jsonb,
    PRIMARY KEY (key, book, leg)
);

-- A page is 50 entries of an account.  B-tree stores equal keys once, so these
-- take a fifth of the room that indexes ending in posted_at would.
CREATE INDEX posting_store_from ON idem.posting_store (book, from_account, from_page);
CREATE INDEX posting_store_to ON idem.posting_store (book, to_account, to_page);
CREATE INDEX posting_store_time ON idem.posting_store (posted_at);
SELECT pg_catalog.pg_extension_config_dump('idem.posting_store', '');

CREATE TABLE idem.hold_store (
    book       text COLLATE "C",
    key        text COLLATE "C",
    account    text COLLATE "C" NOT NULL,
    state      text COLLATE "C" NOT NULL,   -- open, captured, released, expired
    amount     bigint NOT NULL,
    expires_at timestamptz,
    PRIMARY KEY (book, key)
);
CREATE INDEX hold_store_open ON idem.hold_store (book, account, expires_at) WHERE state = 'open';
SELECT pg_catalog.pg_extension_config_dump('idem.hold_store', '');

-- How much of a key's first leg has been refunded.
CREATE TABLE idem.refund_store (
    book     text COLLATE "C",
    key      text COLLATE "C",
    refunded bigint NOT NULL,
    PRIMARY KEY (book, key)
);
SELECT pg_catalog.pg_extension_config_dump('idem.refund_store', '');

CREATE FUNCTION idem.open_account(book text, account text, currency text, min_balance bigint = 0)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_open_account';
COMMENT ON FUNCTION idem.open_account IS 'open an account; false if it is open already';

CREATE FUNCTION idem.lock_accounts(book text, accounts text[])
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock_accounts';
COMMENT ON FUNCTION idem.lock_accounts IS
    'lock accounts in order, first thing in a transaction that posts several times';

CREATE FUNCTION idem.transfer(
    book text, key text, from_account text, to_account text, amount bigint,
    metadata jsonb = NULL, must_succeed boolean = true,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_transfer';
COMMENT ON FUNCTION idem.transfer IS 'move money between two accounts, once for each key';

CREATE FUNCTION idem.post(
    book text, key text, legs jsonb, metadata jsonb = NULL, must_succeed boolean = true,
    OUT outcome text, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_post';
COMMENT ON FUNCTION idem.post IS 'make several transfers under one key, all or none';

CREATE FUNCTION idem.hold(
    book text, key text, from_account text, to_account text, amount bigint, ttl interval,
    metadata jsonb = NULL, must_succeed boolean = true,
    OUT outcome text, OUT expires_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_hold';
COMMENT ON FUNCTION idem.hold IS 'set money aside, to be captured or released later';

CREATE FUNCTION idem.capture(
    book text, key text, hold_key text, amount bigint = NULL, metadata jsonb = NULL,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_capture';
COMMENT ON FUNCTION idem.capture IS 'transfer all or part of a hold, and free the rest';

CREATE FUNCTION idem.release_hold(book text, hold_key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_release_hold';
COMMENT ON FUNCTION idem.release_hold IS 'free a hold; false if it has ended already';

CREATE FUNCTION idem.refund(
    book text, key text, transfer_key text, amount bigint = NULL,
    metadata jsonb = NULL, must_succeed boolean = true,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_refund';
COMMENT ON FUNCTION idem.refund IS 'send back all or part of a transfer, capture or post';

-- The clock is read in a subquery so that it can bound the index scan.
CREATE VIEW idem.balances AS
SELECT book, account, currency, balance, held, balance - held AS available, min_balance
FROM (SELECT a.book, a.account, a.currency, a.balance, a.min_balance,
             CASE WHEN a.next_expiry = 'infinity' THEN a.held ELSE
             a.held - (SELECT coalesce(sum(h.amount), 0)::bigint
                       FROM idem.hold_store h
                       WHERE h.book = a.book AND h.account = a.account AND h.state = 'open'
                         AND h.expires_at BETWEEN a.next_expiry AND (SELECT clock_timestamp())) END AS held
      FROM idem.account_store a) AS live;
COMMENT ON VIEW idem.balances IS 'each account''s balance, and how much of it live holds set aside';

-- A WHERE inside the union would keep the planner from merging the two indexes.
CREATE VIEW idem.entries AS
SELECT book, account, page, posted_at, key, leg::int,
       CASE kind WHEN 't' THEN 'transfer' WHEN 'p' THEN 'post'
                 WHEN 'c' THEN 'capture' WHEN 'r' THEN 'refund' END AS kind,
       counterparty, amount, balance,
       (SELECT a.currency FROM idem.account_store a
        WHERE a.book = e.book AND a.account = e.account) AS currency,
       origin,
       CASE WHEN leg = 1 THEN metadata
            ELSE (SELECT p.metadata FROM idem.posting_store p
                  WHERE p.book = e.book AND p.key = e.key AND p.leg = 1) END AS metadata
FROM (SELECT book, from_account AS account, from_page AS page, posted_at, key, leg, kind,
             to_account AS counterparty, -amount AS amount, from_balance AS balance, origin, metadata
      FROM idem.posting_store
      UNION ALL
      SELECT book, to_account, to_page, posted_at, key, leg, kind,
             from_account, amount, to_balance, origin, metadata
      FROM idem.posting_store) AS e
WHERE page IS NOT NULL;
COMMENT ON VIEW idem.entries IS
    'each debit and credit with the balance after it; order an account''s by page, posted_at';

CREATE VIEW idem.holds AS
SELECT h.book, h.key, h.account AS from_account, p.to_account, h.amount,
       CASE WHEN h.state = 'open' AND h.expires_at <= clock_timestamp() THEN 'expired'
            ELSE h.state END AS state,
       p.posted_at AS held_at, h.expires_at, p.metadata
FROM idem.hold_store h
JOIN idem.posting_store p ON p.book = h.book AND p.key = h.key AND p.leg = 1;
COMMENT ON VIEW idem.holds IS 'every hold: open, captured, released or expired';

-- One statement, so one snapshot: it can run beside live traffic.  Sums are
-- numeric, so that no damage can make it overflow.
CREATE FUNCTION idem.verify(INOUT book text = NULL, OUT account text, OUT problem text)
RETURNS SETOF record LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off
AS $$
#variable_conflict use_column
DECLARE
    one text;
BEGIN
    IF $1 = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'book must not be empty', HINT = 'Pass a book, or NULL for every book.';
    ELSIF octet_length($1) > 255 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'book is too long', HINT = 'A book''s name has at most 255 bytes.';
    END IF;

    -- Citus has one snapshot only for a statement that stays within one shard.
    IF $1 IS NULL AND idem._is_distributed('idem.account_store') THEN
        FOR one IN SELECT book FROM idem.account_store UNION SELECT book FROM idem.posting_store
                   UNION SELECT book FROM idem.hold_store UNION SELECT book FROM idem.refund_store
                   ORDER BY 1
        LOOP
            RETURN QUERY SELECT * FROM idem.verify(one);
        END LOOP;
        RETURN;
    END IF;

    RETURN QUERY
    WITH accounts AS NOT MATERIALIZED (SELECT * FROM idem.account_store WHERE $1 IS NULL OR book = $1),
    postings AS NOT MATERIALIZED (SELECT * FROM idem.posting_store WHERE $1 IS NULL OR book = $1),
    holds AS NOT MATERIALIZED (SELECT * FROM idem.hold_store WHERE $1 IS NULL OR book = $1),
    refunds AS NOT MATERIALIZED (SELECT * FROM idem.refund_store WHERE $1 IS NULL OR book = $1),
    replayed AS (
        SELECT book, account, sum(amount) AS balance, count(*) AS entries, max(posted_at) AS last_at,
               min(balance) FILTER (WHERE amount < 0) AS lowest,
               min(posted_at) FILTER (WHERE balance IS DISTINCT FROM running) AS wrong_at,
               min(posted_at) FILTER (WHERE page IS DISTINCT FROM (n + 49) / 50) AS misplaced_at
        FROM (SELECT *, sum(amount) OVER w AS running, row_number() OVER w AS n
              FROM (SELECT book, from_account AS account, from_page AS page, posted_at,
                           -amount::numeric AS amount, from_balance AS balance
                    FROM postings WHERE kind <> 'h'
                    UNION ALL
                    SELECT book, to_account, to_page, posted_at, amount, to_balance
                    FROM postings WHERE kind <> 'h') AS sides
              WINDOW w AS (PARTITION BY book, account ORDER BY posted_at)) AS numbered
        GROUP BY book, account),
    open_holds AS (
        SELECT book, account, sum(amount) AS held, min(expires_at) AS next_expiry
        FROM holds WHERE state = 'open' GROUP BY book, account),
    followers AS (
        -- The last leg of a refund reverses the first of its origin.
        SELECT book, origin AS key, kind, count(*) AS calls, sum(amount) AS amount,
               min(from_account) AS from_account, min(to_account) AS to_account
        FROM postings WHERE kind IN ('c', 'r') AND leg = legs GROUP BY book, origin, kind),
    findings AS (
        SELECT book, account, ARRAY[
            CASE WHEN a.balance IS NULL THEN 'has entries or holds, but does not exist' END,
            CASE WHEN a.balance <> coalesce(r.balance, 0) THEN
                format('balance is %s, but its entries add up to %s', a.balance, coalesce(r.balance, 0)) END,
            CASE WHEN a.entries <> coalesce(r.entries, 0) THEN
                format('should have %s entries, but has %s', a.entries, coalesce(r.entries, 0)) END,
            CASE WHEN r.wrong_at IS NOT NULL THEN
                format('the balance after the entry of %s is wrong', r.wrong_at) END,
            CASE WHEN r.misplaced_at IS NOT NULL THEN
                format('the entry of %s is on the wrong page', r.misplaced_at) END,
            CASE WHEN r.last_at > a.changed_at THEN 'has an entry later than its last change' END,
            CASE WHEN a.held <> coalesce(h.held, 0) THEN
                format('held is %s, but its holds add up to %s', a.held, coalesce(h.held, 0)) END,
            CASE WHEN h.next_expiry < a.next_expiry THEN 'has a hold whose expiry would be missed' END,
            -- A new account is below a positive floor through no fault.
            CASE WHEN r.lowest < a.min_balance
                   OR a.balance::numeric - a.held < a.min_balance AND (a.min_balance <= 0 OR a.held > 0) THEN
                format('went below its min_balance of %s', a.min_balance) END] AS problems
        FROM accounts a
        FULL JOIN replayed r USING (book, account)
        FULL JOIN open_holds h USING (book, account)
        UNION ALL
        SELECT book, NULL, ARRAY[format('balances in %s add up to %s', to_json(currency), sum(balance))]
        FROM accounts GROUP BY book, currency HAVING sum(balance) <> 0
        UNION ALL
        SELECT p.book, p.from_account, ARRAY[
            CASE WHEN p.amount <= 0 THEN format('key %s has an amount of %s', to_json(p.key), p.amount) END,
            CASE WHEN f.currency <> t.currency THEN format('key %s mixes currencies', to_json(p.key)) END]
        FROM postings p
        JOIN accounts f ON f.book = p.book AND f.account = p.from_account
        JOIN accounts t ON t.book = p.book AND t.account = p.to_account
        WHERE p.amount <= 0 OR f.currency <> t.currency
        UNION ALL
        SELECT book, NULL, ARRAY[format('key %s has %s of its %s legs', to_json(key), count(*), max(legs))]
        FROM postings WHERE legs <> 1 OR leg <> 1 GROUP BY book, key HAVING count(*) <> max(legs)
        UNION ALL
        SELECT book, coalesce(p.from_account, h.account, c.from_account), ARRAY[
            CASE WHEN (h.account, h.amount) IS DISTINCT FROM (p.from_account, p.amount) THEN
                format('hold %s is not as it was placed', to_json(key)) END,
            CASE WHEN coalesce(c.calls, 0) <> (h.state IS NOT DISTINCT FROM 'captured')::int
                   OR c.amount > p.amount
                   OR (c.from_account, c.to_account) <> (p.from_account, p.to_account) THEN
                format('hold %s does not agree with its captures', to_json(key)) END]
        FROM (SELECT * FROM postings WHERE kind = 'h') AS p
        FULL JOIN holds h USING (book, key)
        FULL JOIN (SELECT * FROM followers WHERE kind = 'c') AS c USING (book, key)
        UNION ALL
        SELECT book, coalesce(p.to_account, f.from_account), ARRAY[
            format('key %s does not agree with its refunds', to_json(key))]
        FROM refunds r
        FULL JOIN (SELECT * FROM followers WHERE kind = 'r') AS f USING (book, key)
        LEFT JOIN (SELECT * FROM postings WHERE leg = 1 AND kind NOT IN ('h', 'r')) AS p USING (book, key)
        WHERE (r.refunded = f.amount AND f.amount <= p.amount
               AND (f.from_account, f.to_account) = (p.to_account, p.from_account)) IS NOT TRUE)
    SELECT book, account, problem
    FROM findings, unnest(problems) AS problem
    WHERE problem IS NOT NULL
    ORDER BY book, account, problem COLLATE "C";
END
$$;
COMMENT ON FUNCTION idem.verify IS 'recompute a book from its postings, and list what is wrong';

--
-- Reconciliation
--

-- STABLE, so that both sides are read under one snapshot.
CREATE FUNCTION idem.reconcile(
    ours regclass, theirs regclass, since timestamptz, until timestamptz, grace interval = '0',
    OUT outcome text, OUT reference text, OUT our_amount numeric, OUT their_amount numeric,
    OUT our_at timestamptz, OUT their_at timestamptz, OUT our_id text, OUT their_id text,
    OUT detail text)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_reconcile';
COMMENT ON FUNCTION idem.reconcile IS 'compare our records with a bank''s statement, line by line';

--
-- Rate limits
--

CREATE TABLE idem.limit_store (
    name       text COLLATE "C",
    key        text COLLATE "C",
    hits       timestamptz[] NOT NULL,  -- one for each unit of cost, oldest first
    keep_until timestamptz NOT NULL,    -- the last hit plus the period
    PRIMARY KEY (key, name)
);
-- Compressing a long list would take most of a call's time.
ALTER TABLE idem.limit_store ALTER hits SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('idem.limit_store', '');

CREATE FUNCTION idem.rate_limit(
    name text, key text, quota int, period interval, cost int = 1,
    OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_rate_limit';
COMMENT ON FUNCTION idem.rate_limit IS
    'allow at most quota in any stretch of period: exact, durable and transactional';

CREATE FUNCTION idem.throttle(
    name text, key text, rate int, period interval, burst int = 1, cost int = 1,
    OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_throttle';
COMMENT ON FUNCTION idem.throttle IS
    'allow rate per period, and burst at once: in shared memory, not undone by ROLLBACK';

CREATE FUNCTION idem.reset_limit(name text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_reset_limit';
COMMENT ON FUNCTION idem.reset_limit IS 'give a key its whole allowance back, in both limiters';

--
-- One-time tokens
--

CREATE TABLE idem.token_store (
    hash       bytea PRIMARY KEY,       -- SHA-256 of the token
    purpose    text COLLATE "C" NOT NULL,
    subject    text COLLATE "C" NOT NULL,
    payload    jsonb,
    used       boolean NOT NULL,
    keep_until timestamptz NOT NULL     -- 24 hours after it expires
);
CREATE INDEX token_store_subject ON idem.token_store (subject, purpose);
SELECT pg_catalog.pg_extension_config_dump('idem.token_store', '');

CREATE FUNCTION idem.issue_token(
    purpose text, subject text, ttl interval = '10 minutes', payload jsonb = NULL)
RETURNS text LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_issue_token';
COMMENT ON FUNCTION idem.issue_token IS 'make a token that can be used once';

CREATE FUNCTION idem.consume_token(
    purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_consume_token';
COMMENT ON FUNCTION idem.consume_token(text, text) IS 'use a token up: ok, used, expired or unknown';

CREATE FUNCTION idem.consume_token(
    purpose text, token text, OUT outcome text, INOUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_consume_token';
COMMENT ON FUNCTION idem.consume_token(text, text, text) IS
    'use a token up if it was issued for this subject';

CREATE FUNCTION idem.check_token(
    purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_token';
COMMENT ON FUNCTION idem.check_token(text, text) IS 'look at a token without using it up';

CREATE FUNCTION idem.check_token(
    purpose text, token text, OUT outcome text, INOUT subject text, OUT payload jsonb)
LANGUAGE c COST 10 AS 'MODULE_PATHNAME', 'idem_check_token';
COMMENT ON FUNCTION idem.check_token(text, text, text) IS
    'look at a token of this subject without using it up';

CREATE FUNCTION idem.revoke_tokens(purpose text, subject text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'idem_revoke_tokens';
COMMENT ON FUNCTION idem.revoke_tokens IS 'withdraw a subject''s unused tokens';

--
-- Outbox and queue
--

CREATE TABLE idem.message_store (
    queue       text COLLATE "C",
    key         text COLLATE "C",
    due         timestamptz,            -- when dequeue must next look at it
    enqueued_at timestamptz NOT NULL,
    attempt     bigint NOT NULL,
    ttl         bigint NOT NULL,        -- microseconds, to count from the ack; 0 if discarded
    place       bigint,                 -- as in place_store
    keep_until  timestamptz,
    tries       int NOT NULL,
    max_tries   int NOT NULL,
    state       "char" NOT NULL,        -- w: waiting, r: running, d: done, x: dead
    parked      boolean NOT NULL,       -- behind another message in its lane
    in_doubt    boolean NOT NULL,
    lane        text COLLATE "C",
    payload     jsonb,
    result      jsonb,
    error       text,
    PRIMARY KEY (queue, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on);
CREATE INDEX message_store_due ON idem.message_store (queue, due)
    WHERE due IS NOT NULL AND NOT parked;
SELECT pg_catalog.pg_extension_config_dump('idem.message_store', '');

-- The order of each lane's messages, until they have handed the lane over.
CREATE TABLE idem.place_store (
    queue text COLLATE "C",
    lane  text COLLATE "C",
    place bigint,
    key   text COLLATE "C",
    PRIMARY KEY (queue, lane, place, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on);
SELECT pg_catalog.pg_extension_config_dump('idem.place_store', '');

CREATE TABLE idem.lane_store (
    queue      text COLLATE "C",
    lane       text COLLATE "C",
    holder     text COLLATE "C",        -- the key of the message that was delivered and is not done
    keep_until timestamptz,
    PRIMARY KEY (queue, lane)
);
SELECT pg_catalog.pg_extension_config_dump('idem.lane_store', '');

CREATE FUNCTION idem.enqueue(
    queue text, key text, payload jsonb, lane text = NULL, delay interval = '0',
    max_tries int = 25, ttl interval = '24 hours',
    OUT outcome text, OUT state text)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_enqueue';
COMMENT ON FUNCTION idem.enqueue IS 'put a message on a queue, once for each key: new or replay';

CREATE FUNCTION idem.dequeue(
    queue text, lease interval = '30 seconds', max_count int = 1, wait interval = '0',
    OUT key text, OUT payload jsonb, OUT lane text, OUT attempt bigint, OUT tries int,
    OUT in_doubt boolean)
RETURNS SETOF record LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'idem_dequeue';
COMMENT ON FUNCTION idem.dequeue IS 'lease the messages that are due';

CREATE FUNCTION idem.ack(queue text, key text, attempt bigint, result jsonb = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ack';
COMMENT ON FUNCTION idem.ack IS 'finish a running message, and store its result';

CREATE FUNCTION idem.nack(
    queue text, key text, attempt bigint, error text = NULL, delay interval = NULL,
    in_doubt boolean = false, dead boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_nack';
COMMENT ON FUNCTION idem.nack IS 'give a running message back, to be tried again or to be dead';

CREATE FUNCTION idem.extend(queue text, key text, attempt bigint, lease interval)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_extend';
COMMENT ON FUNCTION idem.extend IS 'give a running message a new lease, from now';

CREATE FUNCTION idem.result(
    queue text, key text,
    OUT state text, OUT result jsonb, OUT error text, OUT tries int)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_result';
COMMENT ON FUNCTION idem.result IS 'look up the state and the result of a message';

CREATE FUNCTION idem.requeue(queue text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_requeue';
COMMENT ON FUNCTION idem.requeue IS 'give a dead message a new set of tries';

CREATE FUNCTION idem.discard(queue text, key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_discard';
COMMENT ON FUNCTION idem.discard IS 'forget a dead message, and let its lane go on';

CREATE VIEW idem.messages AS
SELECT queue, key, lane,
       CASE state WHEN 'w' THEN 'waiting' WHEN 'r' THEN 'running'
                  WHEN 'd' THEN 'done' ELSE 'dead' END AS state,
       payload, result, error, tries, max_tries, in_doubt, nullif(attempt, 0) AS attempt,
       enqueued_at,
       CASE state WHEN 'w' THEN due END AS run_at,
       CASE state WHEN 'r' THEN due END AS lease_until,
       expires_at
FROM (SELECT *, CASE state WHEN 'd'
                THEN coalesce(keep_until, due + ttl * interval '1 microsecond') END AS expires_at
      FROM idem.message_store) AS m
WHERE state <> 'd' OR (ttl > 0 AND expires_at > clock_timestamp());
COMMENT ON VIEW idem.messages IS 'messages that are unfinished, or done and not expired';

CREATE VIEW idem.queues AS
SELECT queue,
       count(*) FILTER (WHERE state = 'waiting') AS depth,
       extract(epoch FROM clock_timestamp() - min(enqueued_at) FILTER (WHERE state = 'waiting')) AS oldest_age,
       count(*) FILTER (WHERE state = 'running') AS in_flight,
       count(*) FILTER (WHERE state = 'dead') AS dead,
       count(*) FILTER (WHERE in_doubt) AS in_doubt
FROM idem.messages
GROUP BY queue;
COMMENT ON VIEW idem.queues IS 'how many messages each queue has waiting, running and dead';

--
-- Statistics
--

CREATE FUNCTION idem._stats(OUT feature text, OUT outcome text, OUT calls bigint)
RETURNS SETOF record LANGUAGE c ROWS 50 AS 'MODULE_PATHNAME', 'idem_read_stats';

CREATE VIEW idem.stats AS
SELECT feature, outcome, calls FROM idem._stats();
COMMENT ON VIEW idem.stats IS 'calls in this database by feature and outcome, since the server started';

--
-- Clean-up and reset
--

-- idem's tables.  They are known by name, as the store knows them, so one that
-- was replaced by a partitioned table still counts.
CREATE VIEW idem._tables AS
SELECT c.oid::regclass AS tbl,
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'keep_until') AS expires,
       EXISTS (SELECT FROM pg_subscription_rel
               WHERE srrelid = c.oid OR pg_partition_root(srrelid) = c.oid) AS subscribed
FROM pg_class c
WHERE c.relnamespace = 'idem'::regnamespace AND c.relkind IN ('r', 'p') AND NOT c.relispartition
  AND right(c.relname, 6) = '_store';

-- These tables empty and fill again.  To give the pages back in between, vacuum
-- would lock everybody out, and cancel queries on standbys.
DO $$
DECLARE
    t regclass;
BEGIN
    FOR t IN SELECT tbl FROM idem._tables WHERE expires LOOP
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
             WHERE (atttypid = 'jsonb'::regtype OR attname = 'response')
               AND EXISTS (SELECT FROM pg_settings
                           WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', c.tbl, c.attname);
    END LOOP;
END
$$;

-- Where a table's rows are: in itself, in its partitions, or in Citus's shards of these.
CREATE FUNCTION idem._heaps(tbl regclass, OUT heap text, OUT node text, OUT port int)
RETURNS SETOF record LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaf regclass;
BEGIN
    FOR leaf IN SELECT oid FROM pg_class
                WHERE relkind = 'r' AND (oid = tbl OR relispartition AND pg_partition_root(oid) = tbl)
    LOOP
        IF to_regclass('pg_catalog.pg_dist_shard') IS NOT NULL THEN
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
-- It skips locked rows, and gives up on a locked table before a deadlock check
-- could choose somebody else as the victim.
CREATE FUNCTION idem._sweep_pages(
    heap regclass, page bigint, cutoff timestamptz, max_rows bigint,
    OUT deleted bigint, OUT kept bigint, OUT earliest timestamptz, OUT next_page bigint)
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_tidscan = on SET jit = off
SET lock_timeout = '50ms' AS $$
DECLARE
    stop bigint := page + 64;
    pages text := format('ONLY %s WHERE ctid >= ''(%s,0)'' AND ctid < ''(%s,0)''', heap, page, stop);
    expired bigint;
BEGIN
    deleted := 0;
    EXECUTE format('SELECT count(*), count(*) FILTER (WHERE keep_until <= $1),
                           min(keep_until) FILTER (WHERE keep_until > $1) FROM %s', pages)
        INTO kept, expired, earliest USING cutoff;

    IF expired > 0 THEN
        EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY (ARRAY(
                            SELECT ctid FROM %s AND keep_until <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))',
                       heap, pages)
            USING cutoff, max_rows;
        GET DIAGNOSTICS deleted = ROW_COUNT;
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
CREATE FUNCTION idem._sweep(
    heap text, node text, port int, page bigint, cutoff timestamptz, max_rows bigint,
    OUT deleted bigint, OUT kept bigint, OUT earliest timestamptz, OUT next_page bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer record;
BEGIN
    IF node IS NULL THEN
        SELECT * INTO deleted, kept, earliest, next_page
        FROM idem._sweep_pages(heap::regclass, page, cutoff, max_rows);
        RETURN;
    END IF;

    SELECT * INTO answer FROM master_run_on_worker(ARRAY[node], ARRAY[port], ARRAY[
        format('SELECT pg_catalog.to_json(s) FROM idem._sweep_pages(%L, %s, %L, %s) s',
               heap, page, to_json(cutoff) #>> '{}', max_rows)], false);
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
CREATE FUNCTION idem.purge(max_rows bigint = 10000) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff timestamptz := clock_timestamp();
    total bigint := 0;
    h record;
    page bigint;
BEGIN
    IF max_rows IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'max_rows must not be null', HINT = 'Pass a value for max_rows.';
    ELSIF max_rows < 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_rows must not be negative', HINT = 'Pass the most rows to delete in this call.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'idem cannot purge in a read-only transaction',
            HINT = 'Make this call in a read-write transaction on the primary.';
    END IF;

    FOR h IN SELECT heap, node, port FROM idem._tables, idem._heaps(tbl) WHERE expires AND NOT subscribed LOOP
        page := 0;
        WHILE page IS NOT NULL AND total < max_rows LOOP
            SELECT total + deleted, next_page INTO total, page
            FROM idem._sweep(h.heap, h.node, h.port, page, cutoff, max_rows - total);
        END LOOP;
    END LOOP;
    RETURN total;
END
$$;
COMMENT ON FUNCTION idem.purge IS 'delete expired rows now, and say how many';

CREATE FUNCTION idem._require_testing() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_require_testing';

CREATE FUNCTION idem._reset_throttle() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_reset_throttle';

CREATE FUNCTION idem.reset() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idem._require_testing();
    EXECUTE (SELECT 'TRUNCATE ' || string_agg(tbl::text, ', ' ORDER BY tbl::text) FROM idem._tables);
    RETURN idem._reset_throttle();
END
$$;
COMMENT ON FUNCTION idem.reset IS 'forget everything, in a test database';

--
-- Scale-out with Citus
--

CREATE FUNCTION idem._is_distributed(tbl regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = tbl);
END
$$;

-- Citus reads a view's shards with the rights of the caller, not of the view's
-- owner.  So a role may read a distributed table exactly if it may read a view of
-- it, or has the feature "backup", which alone includes exclusion_store.
CREATE FUNCTION idem._match_table_rights(role_id oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held name[] := ARRAY(SELECT name FROM idem._objects, aclexplode(acl) a
                         WHERE a.grantee = role_id AND a.privilege_type = 'SELECT');
    t record;
BEGIN
    FOR t IN SELECT tbl, c.relname = ANY (held) AS has,
                    'exclusion_store' = ANY (held) OR EXISTS (
                        SELECT FROM pg_depend d
                        JOIN pg_rewrite r ON r.tableoid = d.classid AND r.oid = d.objid
                        JOIN pg_class v ON v.oid = r.ev_class AND v.relnamespace = c.relnamespace
                        WHERE d.refclassid = c.tableoid AND d.refobjid = c.oid
                          AND v.relname = ANY (held)) AS needs
             FROM idem._tables JOIN pg_class c ON c.oid = tbl
             WHERE c.relowner <> role_id AND idem._is_distributed(tbl)
    LOOP
        CONTINUE WHEN t.has = t.needs;
        EXECUTE format(CASE WHEN t.needs THEN 'GRANT SELECT ON %s TO %s' ELSE 'REVOKE SELECT ON %s FROM %s' END,
                       t.tbl, CASE role_id WHEN 0 THEN 'PUBLIC' ELSE role_id::regrole::text END);
    END LOOP;
    RETURN true;
END
$$;

-- Citus repeats a GRANT on the workers only for objects in its catalog, and it
-- lists no function or view of an extension there by itself.
CREATE FUNCTION idem._distribute_rights() RETURNS boolean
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

-- Distributes a table by its first column, beside "leader" or else in a group of its own.
--
-- No table of a user may join that group: the store reaches shards as their owner,
-- and Citus lets only one role write to a group's shards in a transaction.  But
-- Citus puts a new table in the first group with its type's collation and the
-- default number of shards.  So ours have another collation, or one more shard.
CREATE FUNCTION idem._distribute_table(tbl regclass, leader regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shards int := greatest(current_setting('citus.shard_count')::int, 2);
    col record;
    worker record;
BEGIN
    -- Each worker has had a table of its own until now, whose rows would be hidden.
    FOR worker IN SELECT * FROM run_command_on_workers(format('SELECT EXISTS (SELECT FROM %s)', tbl))
                  WHERE result IS DISTINCT FROM 'f'
    LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot distribute %s, because of worker %s:%s', tbl, worker.nodename, worker.nodeport),
            DETAIL = CASE WHEN worker.success THEN 'That worker has rows of its own in the table.'
                          ELSE worker.result END,
            HINT = 'Each worker needs the extension, committed, with this table empty.';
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

-- state_change_store and exclusion_store stay on each node: triggers write them
-- from a shard, where Citus allows no distributed query.
CREATE FUNCTION idem.distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    tables regclass[];
    leaders regclass[];
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be superuser to call idem.distribute()', HINT = 'Connect as one.';
    ELSIF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idem.distribute() needs Citus', HINT = 'Create the extension citus in this database.';
    ELSIF NOT citus_is_coordinator() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idem.distribute() cannot run on a worker', HINT = 'Connect to the coordinator.';
    END IF;

    -- Citus can follow a table's creation with a GRANT only over one connection to each node.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);

    SELECT array_agg(tbl ORDER BY n), array_agg(leader ORDER BY n) INTO tables, leaders
    FROM (VALUES (1, 'idem.key_store'::regclass, NULL::regclass),
                 (2, 'idem.once_store', NULL),
                 (3, 'idem.lease_store', NULL),
                 (4, 'idem.limit_store', NULL),
                 (5, 'idem.token_store', NULL),
                 (6, 'idem.account_store', NULL),
                 (7, 'idem.posting_store', 'idem.account_store'),
                 (8, 'idem.hold_store', 'idem.account_store'),
                 (9, 'idem.refund_store', 'idem.account_store'),
                 (10, 'idem.message_store', NULL),
                 (11, 'idem.place_store', 'idem.message_store'),
                 (12, 'idem.lane_store', 'idem.message_store')) AS t (n, tbl, leader)
    WHERE NOT idem._is_distributed(tbl);

    IF tables IS NOT NULL THEN
        IF current_setting('citus.shard_replication_factor')::int <> 1 THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'idem cannot lock rows in replicated shards',
                HINT = 'Set citus.shard_replication_factor to 1.';
        END IF;

        -- Citus's own lock admits readers, and an open claim that has no row yet is only that.
        EXECUTE format('LOCK TABLE %s', array_to_string(tables, ', '));
        FOR i IN 1 .. cardinality(tables) LOOP
            PERFORM idem._distribute_table(tables[i], leaders[i]);
        END LOOP;
    END IF;

    PERFORM idem._distribute_rights();
    RETURN tables IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idem.distribute IS 'spread idem''s tables over the nodes of a Citus cluster';

--
-- Privileges
--

-- The functions and views that each feature's users need.  A name may be in several.
CREATE VIEW idem._features (feature, names) AS VALUES
    ('keys', '{claim, complete, abandon, checkpoint, recover, peek, run, once,
               fingerprint, fingerprint_json, fingerprint_bytes, keys, in_doubt}'::name[]),
    ('locks', '{lock, try_lock, lock_all, lock_id, lock_holders,
                acquire_lease, renew_lease, release_lease, check_lease, leases}'),
    ('guards', '{add_state_machine, remove_state_machine, can_transition, state_diagram,
                 add_version, remove_version, etag, if_match, if_none_match,
                 guards, transitions, state_changes,
                 _lock_own_table, _drop_guard, _put_guard, _state_rules, _check_version_column,
                 _guard_triggers,
                 add_ledger, remove_ledger, record, add_exclusion, remove_exclusion}'),
    ('money', '{open_account, transfer, post, hold, capture, release_hold, refund, lock_accounts,
                verify, reconcile, balances, entries, holds}'),
    ('limits', '{rate_limit, throttle, reset_limit}'),
    ('tokens', '{issue_token, consume_token, check_token, revoke_tokens}'),
    ('queue', '{enqueue, dequeue, ack, nack, extend, result, requeue, discard, messages, queues}'),
    ('backup', ARRAY(SELECT relname FROM pg_class
                     WHERE pg_partition_root(oid) IN (SELECT tbl FROM idem._tables)
                        OR oid IN (SELECT tbl FROM idem._tables))),
    ('admin', '{purge, reset, stats, _stats}');

-- Everything in the schema that has privileges, as GRANT names it, and the one that idem ever grants.
CREATE VIEW idem._objects (name, target, privilege, owner, acl) AS
SELECT proname, 'ROUTINE ' || oid::regprocedure, 'EXECUTE', proowner, proacl
FROM pg_proc WHERE pronamespace = 'idem'::regnamespace
UNION ALL
SELECT relname, 'TABLE ' || oid::regclass, 'SELECT', relowner, relacl
FROM pg_class WHERE relnamespace = 'idem'::regnamespace AND relkind IN ('r', 'p', 'v')
UNION ALL
SELECT NULL, 'SCHEMA idem', 'USAGE', nspowner, nspacl
FROM pg_namespace WHERE nspname = 'idem';

-- Checks the arguments of grant_access and revoke_access, and gives the grantee's OID.
CREATE FUNCTION idem._grantee(grantee name, features text[]) RETURNS oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known text[] := ARRAY(SELECT feature FROM idem._features);
BEGIN
    IF grantee IS NULL OR features IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'grantee and features must not be null',
            HINT = 'Pass a role''s name, and leave features out for the usual ones.';
    ELSIF grantee = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'grantee must not be empty', HINT = 'Pass a role''s name.';
    ELSIF NOT features <@ known THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown feature',
            DETAIL = format('%s is not a feature.',
                            (SELECT quote_nullable(left(f, 63)) FROM unnest(features) f
                             WHERE NOT ARRAY[f] <@ known LIMIT 1)),
            HINT = format('The features are %s.', array_to_string(known, ', '));
    END IF;
    RETURN CASE grantee WHEN 'public' THEN 0 ELSE quote_ident(grantee)::regrole::oid END;
END
$$;

-- These two are in no feature and run with the caller's rights, so they give nobody a way up.
CREATE FUNCTION idem.grant_access(
    grantee name, features text[] = '{keys, locks, guards, money, limits, tokens, queue}')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := idem._grantee(grantee, features);
    o record;
BEGIN
    FOR o IN SELECT * FROM idem._objects
             WHERE name IN (SELECT unnest(names) FROM idem._features WHERE feature = ANY (features))
                OR name IS NULL AND cardinality(features) > 0
    LOOP
        EXECUTE format('GRANT %s ON %s TO %I', o.privilege, o.target, grantee);
    END LOOP;
    RETURN idem._match_table_rights(role_id);
END
$$;
COMMENT ON FUNCTION idem.grant_access IS 'let a role use some of idem''s features';

-- A feature that the role goes on using keeps what it shares with the revoked ones.
CREATE FUNCTION idem.revoke_access(
    grantee name, features text[] = '{keys, locks, guards, money, limits, tokens, queue}')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := idem._grantee(grantee, features);
    revoked name[] := ARRAY(SELECT unnest(names) FROM idem._features WHERE feature = ANY (features));
    still_held name[] := ARRAY(SELECT name FROM idem._objects, aclexplode(acl) a
                               WHERE a.grantee = role_id AND name <> ALL (revoked) AND name IS NOT NULL
                                 AND NOT idem._is_distributed(to_regclass('idem.' || quote_ident(name))));
    o record;
BEGIN
    FOR o IN SELECT * FROM idem._objects
             WHERE owner <> role_id
               AND (name = ANY (revoked)
                    AND name NOT IN (SELECT unnest(names) FROM idem._features WHERE names && still_held)
                    OR name IS NULL AND still_held = '{}')
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %I', o.privilege, o.target, grantee);
    END LOOP;
    RETURN idem._match_table_rights(role_id);
END
$$;
COMMENT ON FUNCTION idem.revoke_access IS 'undo idem.grant_access()';

-- Take back what PUBLIC gets anyway, and whatever default privileges gave to anybody.
DO $$
DECLARE
    o record;
BEGIN
    FOR o IN SELECT target, 'PUBLIC' AS grantee FROM idem._objects
             UNION
             SELECT target, a.grantee::regrole::text FROM idem._objects, aclexplode(acl) a
             WHERE a.grantee NOT IN (0, owner)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', o.target, o.grantee);
    END LOOP;

    -- Nobody can call a trigger function, but creating a partition of a guarded table needs the right to.
    FOR o IN SELECT oid::regprocedure AS guard FROM pg_proc
             WHERE pronamespace = 'idem'::regnamespace AND prorettype = 'trigger'::regtype
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', o.guard);
    END LOOP;
END
$$;
