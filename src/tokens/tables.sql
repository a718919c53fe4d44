--
-- The table of one-time tokens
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
