--
-- The tables of the queue
--

CREATE TABLE idem.message_store (
    queue       text COLLATE "C",
    key         text COLLATE "C",
    due         timestamptz,            -- when dequeue must next look at it
    enqueued_at timestamptz NOT NULL,
    attempt     bigint NOT NULL,
    ttl         bigint NOT NULL,        -- microseconds, to count from the ack; 0 if discarded
    place       bigint,                 -- as in place_store
    keep_until  timestamptz,
    tries       int NOT NULL,
    max_tries   int NOT NULL,
    state       "char" NOT NULL,        -- w: waiting, r: running, d: done, x: dead
    parked      boolean NOT NULL,       -- behind another message in its lane
    in_doubt    boolean NOT NULL,
    lane        text COLLATE "C",
    payload     jsonb,
    result      jsonb,
    error       text,
    since       timestamptz,            -- when it was done or died, or else the time that it was put off until
    key_days    int,                    -- how long the key outlasts the ttl
    ending      "char",                 -- if done without an ack, c: cancelled, r: resolved, x: discarded
    fingerprint bytea,                  -- of the payload, once that is erased
    death_due   timestamptz,            -- when dequeue_dead may return it; infinity after ack_dead
    schedule    text COLLATE "C",       -- the schedule that it is an occurrence of
    debounce_key text COLLATE "C",      -- as given to enqueue_debounced
    PRIMARY KEY (key, queue)
) WITH (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on);
CREATE INDEX message_store_due_order ON idem.message_store (queue, due, enqueued_at)
    WHERE due IS NOT NULL AND NOT parked;
CREATE INDEX message_store_death_due ON idem.message_store (queue, death_due)
    WHERE state = 'x' AND death_due < 'infinity';
-- The other messages that are not done, for the views.
CREATE INDEX message_store_stalled ON idem.message_store (queue) WHERE parked OR state = 'x';
SELECT pg_catalog.pg_extension_config_dump('idem.message_store', '');

-- The order of each lane's messages, until they have handed the lane over.
CREATE TABLE idem.place_store (
    queue text COLLATE "C",
    lane  text COLLATE "C",
    place bigint,
    key   text COLLATE "C",
    PRIMARY KEY (queue, lane, place, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on);
SELECT pg_catalog.pg_extension_config_dump('idem.place_store', '');

CREATE TABLE idem.lane_store (
    queue      text COLLATE "C",
    lane       text COLLATE "C",
    holder     text COLLATE "C",        -- the key of the message that was delivered and is not done
    keep_until timestamptz,
    PRIMARY KEY (queue, lane)
);
SELECT pg_catalog.pg_extension_config_dump('idem.lane_store', '');

-- A debounced message's key is the debounce key, "@" and a number.
CREATE TABLE idem.debounce_store (
    queue      text COLLATE "C",
    key        text COLLATE "C",
    latest     bigint NOT NULL,         -- the number of the newest message
    previous   bigint,                  -- of the last message before it that was delivered
    keep_until timestamptz,             -- NULL until the newest message is done
    PRIMARY KEY (queue, key)
);
SELECT pg_catalog.pg_extension_config_dump('idem.debounce_store', '');

CREATE TABLE idem.schedule_store (
    queue      text COLLATE "C",
    name       text COLLATE "C",
    every      interval NOT NULL,
    first_at   timestamptz NOT NULL,
    next_index bigint NOT NULL,         -- of the occurrence that waits in the queue, from 0
    next_at    timestamptz,             -- its time; NULL once the schedule is removed
    time_zone  text,
    payload    jsonb,
    PRIMARY KEY (queue, name)
);
SELECT pg_catalog.pg_extension_config_dump('idem.schedule_store', '');
