--
-- Ledger tables
--

CREATE OR REPLACE FUNCTION idem._ledger_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_ledger_guard';

CREATE OR REPLACE FUNCTION idem._exclusion_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_exclusion_guard';

CREATE OR REPLACE FUNCTION idem._archive_marker() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_archive_marker';

CREATE OR REPLACE FUNCTION idem.add_ledger(tbl regclass, key_columns name[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_ledger';
COMMENT ON FUNCTION idem.add_ledger IS 'make a table append-only, with each key stored once';

CREATE OR REPLACE FUNCTION idem.remove_ledger(tbl regclass) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_ledger';
COMMENT ON FUNCTION idem.remove_ledger IS 'allow changes to a ledger table again';

CREATE OR REPLACE FUNCTION idem.record(tbl regclass, fact jsonb, ignore name[] = '{}', OUT outcome text, OUT fact jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_record';
COMMENT ON FUNCTION idem.record IS 'insert a fact into a ledger table, or get the stored one: new or replay';

CREATE OR REPLACE FUNCTION idem.add_exclusion(tables regclass[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_exclusion';
COMMENT ON FUNCTION idem.add_exclusion IS 'allow each key in at most one of these ledger tables';

CREATE OR REPLACE FUNCTION idem.remove_exclusion(tables regclass[]) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_exclusion';
COMMENT ON FUNCTION idem.remove_exclusion IS 'let these ledger tables share keys again';

CREATE OR REPLACE FUNCTION idem._watch_partitions() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_watch_partitions';

CREATE EVENT TRIGGER idem_watch_partitions ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
EXECUTE FUNCTION idem._watch_partitions();
COMMENT ON EVENT TRIGGER idem_watch_partitions IS 'extends a ledger table''s rules to its new partitions';

CREATE EVENT TRIGGER idem_watch_partition_drops ON ddl_command_start
WHEN TAG IN ('DROP TABLE', 'ALTER TABLE')
EXECUTE FUNCTION idem._watch_partitions();
COMMENT ON EVENT TRIGGER idem_watch_partition_drops IS 'keeps a ledger table from storing an archived fact again';

-- A partition that a replication tool creates must be guarded too.
ALTER EVENT TRIGGER idem_watch_partitions ENABLE ALWAYS;
ALTER EVENT TRIGGER idem_watch_partition_drops ENABLE ALWAYS;
