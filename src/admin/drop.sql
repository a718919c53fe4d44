--
-- Protection against DROP and TRUNCATE
--

CREATE OR REPLACE FUNCTION idem._watch_drop() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_watch_drop';

CREATE EVENT TRIGGER idem_watch_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED', 'DROP TABLE')
EXECUTE FUNCTION idem._watch_drop();
COMMENT ON EVENT TRIGGER idem_watch_drop IS 'refuses to drop idem while it holds data that does not expire';
ALTER EVENT TRIGGER idem_watch_drop ENABLE ALWAYS;

CREATE OR REPLACE FUNCTION idem._refuse_truncate() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_refuse_truncate';

CREATE OR REPLACE FUNCTION idem._create_internal_truncate_trigger(tbl regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idem_create_internal_truncate_trigger';

-- Gives each table the trigger, on this node only.  Citus refuses to distribute a
-- table with a trigger unless that is internal, but pg_upgrade loses such a one.
-- So it is internal only where Citus needs that.
CREATE OR REPLACE FUNCTION idem._protect_tables(distributing regclass[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET citus.enable_ddl_propagation = off AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT tbl, tgname, internal
             FROM idem._tables
             LEFT JOIN pg_trigger ON tgrelid = tbl AND tgfoid = 'idem._refuse_truncate'::regproc,
             coalesce(tbl = ANY (distributing) OR idem._is_distributed(tbl), false) AS internal
             WHERE tgname IS NULL OR internal AND NOT tgisinternal
    LOOP
        IF t.tgname IS NOT NULL THEN
            EXECUTE format('DROP TRIGGER %I ON %s', t.tgname, t.tbl);
        END IF;
        IF t.internal THEN
            PERFORM idem._create_internal_truncate_trigger(t.tbl);
        ELSE
            EXECUTE format('CREATE TRIGGER idem_refuse_truncate BEFORE TRUNCATE ON %s '
                           'EXECUTE FUNCTION idem._refuse_truncate()', t.tbl);
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER idem_refuse_truncate', t.tbl);
        END IF;
    END LOOP;
    RETURN true;
END
$$;

SELECT idem._protect_tables('{}');
