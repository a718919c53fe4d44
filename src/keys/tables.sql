--
-- The tables of idempotency keys
--

CREATE TABLE idem.key_store (
    scope       text COLLATE "C",
    key         text COLLATE "C",
    request     bytea,              -- SHA-256; NULL for a NULL request, empty for an imported key

    -- A finished key.  An abandoned one has a keep_until of -infinity.
    response    text,
    headers     jsonb,
    status      int,
    attempt     bigint NOT NULL,
    keep_until  timestamptz,

    -- A leased key.  Once it is finished, it has no lease_until and no claimed_in.
    lease_until timestamptz,
    ttl         bigint,             -- microseconds, to count from completion
    claimed_in  xid8,
    tries       int,
    step        text,
    state       jsonb,

    -- A key that complete_http() finished has this in place of a response.
    body        bytea,

    -- More of a leased key, unless 1.0 wrote it.
    claimed_at  timestamptz,
    doubted_at  timestamptz,        -- when a lease that has since been replaced first ran out

    -- The context to which the key is bound (see binding.c).  NULL matches any.
    shown_to    text COLLATE "C",   -- the role, if run() used a table with row security
    schema_name text COLLATE "C",   -- current_schema() at the claim
    depends_on  jsonb,              -- the tables and settings that run() depended on

    -- The transfers and messages of the transaction that completed it (see txn/related.c).
    related_keys text[],

    -- A leased key that is a run of a workflow (see workflows/run.c).
    workflow    text COLLATE "C",
    run_id      uuid,
    lease       bigint,             -- microseconds, for each renewal
    input       json,               -- not jsonb, so that a rerun gets the same text
    error       text,               -- why it was last suspended

    PRIMARY KEY (key, scope)
);
CREATE INDEX key_store_leased ON idem.key_store (lease_until, scope, key)
    WHERE lease_until IS NOT NULL;
CREATE INDEX key_store_runs ON idem.key_store (workflow, lease_until, scope, key)
    WHERE workflow IS NOT NULL AND lease_until IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('idem.key_store', '');

CREATE TABLE idem.once_store (
    scope      text COLLATE "C",
    key        text COLLATE "C",
    keep_until timestamptz NOT NULL,
    seen_at    timestamptz,         -- NULL if 1.0 wrote it
    PRIMARY KEY (key, scope)
);
SELECT pg_catalog.pg_extension_config_dump('idem.once_store', '');
