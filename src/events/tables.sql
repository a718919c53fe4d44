--
-- The table of ordered events.  Their keys are in once_store.
--

-- A row never expires: without it, a late event would be accepted as the newest.
CREATE TABLE idem.event_subject_store (
    scope    text COLLATE "C",
    subject  text COLLATE "C",
    sequence bigint NOT NULL,       -- the highest that was accepted
    PRIMARY KEY (subject, scope)
);
SELECT pg_catalog.pg_extension_config_dump('idem.event_subject_store', '');
