--
-- The table of exclusions
--

-- Locks on keys, for exclusions.  A row is deleted by the transaction that inserts it.
-- The table is logged because a prepared transaction must keep its locks through a crash.
CREATE TABLE idem.exclusion_store (
    hash bigint PRIMARY KEY
);
SELECT pg_catalog.pg_extension_config_dump('idem.exclusion_store', '');
