--
-- The table of rate_limit()
--

CREATE TABLE idem.limit_store (
    name       text COLLATE "C",
    key        varchar COLLATE "C",     -- not text, so that the library of 1.0 refuses this table
    hits       timestamptz[] NOT NULL,  -- the logs of the key's periods, one after another
    keep_until timestamptz NOT NULL,    -- when the last hit stops counting

    -- Each log's period in microseconds, and its length.  NULL if there is one
    -- log, whose period is the time from its last hit to keep_until.
    logs       bigint[],
    PRIMARY KEY (key, name)
);
-- Compressing a long list would take most of a call's time.
ALTER TABLE idem.limit_store ALTER hits SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('idem.limit_store', '');
