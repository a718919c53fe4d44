ALTER TABLE idem.key_store
    ADD COLUMN IF NOT EXISTS workflow text COLLATE "C",
    ADD COLUMN IF NOT EXISTS run_id uuid,
    ADD COLUMN IF NOT EXISTS lease bigint,
    ADD COLUMN IF NOT EXISTS input json,
    ADD COLUMN IF NOT EXISTS error text;
CREATE INDEX IF NOT EXISTS key_store_runs ON idem.key_store (workflow, lease_until, scope, key)
    WHERE workflow IS NOT NULL AND lease_until IS NOT NULL;

CREATE TABLE idem.step_store (
    scope      text COLLATE "C",
    reference  uuid,
    key        text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    kind       "char" NOT NULL,
    state      "char" NOT NULL,
    tries      int NOT NULL,
    repeated   boolean NOT NULL,
    started_at timestamptz NOT NULL,
    ended_at   timestamptz,
    keep_until timestamptz,
    result     json,
    error      text,
    PRIMARY KEY (reference, scope)
);
SELECT pg_catalog.pg_extension_config_dump('idem.step_store', '');
