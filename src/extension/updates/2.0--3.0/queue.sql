ALTER TABLE idem.message_store
    ADD COLUMN IF NOT EXISTS death_due timestamptz,
    ADD COLUMN IF NOT EXISTS schedule text COLLATE "C",
    ADD COLUMN IF NOT EXISTS debounce_key text COLLATE "C";

DROP INDEX IF EXISTS idem.message_store_due;
CREATE INDEX IF NOT EXISTS message_store_due_order ON idem.message_store (queue, due, enqueued_at)
    WHERE due IS NOT NULL AND NOT parked;
CREATE INDEX IF NOT EXISTS message_store_death_due ON idem.message_store (queue, death_due)
    WHERE state = 'x' AND death_due < 'infinity';

CREATE TABLE idem.debounce_store (
    queue      text COLLATE "C",
    key        text COLLATE "C",
    latest     bigint NOT NULL,
    previous   bigint,
    keep_until timestamptz,
    PRIMARY KEY (queue, key)
);
SELECT pg_catalog.pg_extension_config_dump('idem.debounce_store', '');

CREATE TABLE idem.schedule_store (
    queue      text COLLATE "C",
    name       text COLLATE "C",
    every      interval NOT NULL,
    first_at   timestamptz NOT NULL,
    next_index bigint NOT NULL,
    next_at    timestamptz,
    time_zone  text,
    payload    jsonb,
    PRIMARY KEY (queue, name)
);
SELECT pg_catalog.pg_extension_config_dump('idem.schedule_store', '');
