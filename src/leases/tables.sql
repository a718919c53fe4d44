--
-- The table of leases
--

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
