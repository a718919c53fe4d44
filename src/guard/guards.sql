--
-- Guards: what state machines, versions and ledger tables have in common
--

-- Without the copies that PostgreSQL makes for partitions, though those count towards "enabled".
-- The subqueries have no joins, which the planner could turn into a catalog scan for each trigger.
CREATE OR REPLACE VIEW idem._guard_triggers AS
SELECT t.tgrelid::regclass AS tbl,
       substring(p.proname::text FROM '^_(.*)_guard$') COLLATE "default" AS kind,
       t.tgname AS name,
       ARRAY(SELECT a.attname
             FROM pg_catalog.pg_attribute a
             WHERE a.attrelid = t.tgrelid
               AND a.attnum = ANY (ARRAY(SELECT d.refobjsubid
                                         FROM pg_catalog.pg_depend d
                                         WHERE d.classid = t.tableoid AND d.objid = t.oid
                                           AND d.refobjid = t.tgrelid))
             ORDER BY a.attnum) AS columns,
       convert_from(substr(t.tgargs, 1, greatest(position(decode('00', 'hex') IN t.tgargs) - 1, 0)),
                    getdatabaseencoding()) COLLATE "default" AS rules,
       t.tgenabled IN ('O', 'A') AND NOT EXISTS (
           SELECT FROM pg_catalog.pg_partition_tree(t.tgrelid) part
           WHERE (SELECT c.tgenabled NOT IN ('O', 'A') FROM pg_catalog.pg_trigger c
                  WHERE c.tgrelid = part.relid AND c.tgname = t.tgname)) AS enabled
FROM pg_catalog.pg_trigger t
JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
WHERE p.pronamespace = 'idem'::regnamespace AND p.proname ~ '^_.*_guard$' AND t.tgparentid = 0;

-- A table has one guard of each kind, but one state machine for each column.
CREATE OR REPLACE VIEW idem.guards AS
SELECT tbl, kind, max(columns) AS columns, nullif(max(rules), '') AS rules,
       bool_and(enabled) AS enabled, array_agg(name ORDER BY name) AS triggers
FROM (SELECT *, bool_or(tbl = root) OVER (PARTITION BY root, kind) AS root_is_guarded
      FROM (SELECT *, coalesce(pg_partition_root(tbl), tbl) AS root
            FROM idem._guard_triggers) AS triggers) AS triggers
WHERE tbl = root OR NOT root_is_guarded
GROUP BY tbl, kind, CASE kind WHEN 'state_machine' THEN columns END;
COMMENT ON VIEW idem.guards IS 'the guards on tables';

-- The planner calls this for every role (loader.c).
CREATE OR REPLACE FUNCTION idem._load_library() RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_load_library';

CREATE OR REPLACE FUNCTION idem._restore_loaders(tbl regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idem_restore_loaders';

CREATE OR REPLACE FUNCTION idem._is_loader_missing(tbl regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idem_is_loader_missing';

-- The guards of an earlier release have no loaders.
SELECT idem._restore_loaders(oid) FROM pg_class
WHERE oid IN (SELECT tbl FROM idem.guards) AND relpersistence <> 't';

CREATE OR REPLACE FUNCTION idem._logged_violations(
    OUT tbl regclass, OUT feature text, OUT condition text, OUT count bigint, OUT since timestamptz)
RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'idem_logged_violations';

CREATE OR REPLACE FUNCTION idem._watch_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_watch_ddl';

CREATE EVENT TRIGGER idem_watch_ddl ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE',
             'CREATE TRIGGER')
EXECUTE FUNCTION idem._watch_ddl();
COMMENT ON EVENT TRIGGER idem_watch_ddl IS 'keeps inheritance and partitioning from getting around a guard';

CREATE EVENT TRIGGER idem_watch_attach ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
EXECUTE FUNCTION idem._watch_ddl();
COMMENT ON EVENT TRIGGER idem_watch_attach IS 'lets a detached partition come back under its parent''s guards';

-- A replication tool's changes to the schema count too.
ALTER EVENT TRIGGER idem_watch_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER idem_watch_attach ENABLE ALWAYS;
