--
-- The history of state machines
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
