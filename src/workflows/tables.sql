--
-- The steps of workflows
--
-- A run is a leased key with a workflow and a run_id (keys/tables.sql).
--

CREATE TABLE idem.step_store (
    scope      text COLLATE "C",
    reference  uuid,                        -- the run_id plus the step's number
    key        text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    kind       "char" NOT NULL,             -- StepKind in step.h
    state      "char" NOT NULL,             -- StepState in step.h
    tries      int NOT NULL,
    repeated   boolean NOT NULL,            -- is an earlier call of an idempotent step in doubt?
    started_at timestamptz NOT NULL,        -- of the last call or inquiry
    ended_at   timestamptz,                 -- of the last try
    keep_until timestamptz,                 -- set when the run ends
    result     json,                        -- not jsonb, so that a rerun gets the same text
    error      text,
    PRIMARY KEY (reference, scope)
);
SELECT pg_catalog.pg_extension_config_dump('idem.step_store', '');
