-- Citus passes these statements on by their text, which outside a DO block is the
-- whole script.  So a worker has had them by the time that it runs this.
DO $$
BEGIN
    IF to_regclass('idem.message_store_stalled') IS NULL THEN
        ALTER TABLE idem.message_store
            ADD COLUMN since timestamptz, ADD COLUMN key_days int, ADD COLUMN ending "char", ADD COLUMN fingerprint bytea;
        ALTER TABLE idem.message_store SET (autovacuum_vacuum_scale_factor = 0.01);
        ALTER TABLE idem.message_store DROP CONSTRAINT message_store_pkey;
        ALTER TABLE idem.message_store ADD CONSTRAINT message_store_pkey PRIMARY KEY (key, queue);
        CREATE INDEX message_store_stalled ON idem.message_store (queue) WHERE parked OR state = 'x';
    END IF;
END
$$;
