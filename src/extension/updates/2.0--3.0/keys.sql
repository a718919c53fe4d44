ALTER TABLE idem.key_store
    ADD COLUMN IF NOT EXISTS schema_name text COLLATE "C",
    ADD COLUMN IF NOT EXISTS depends_on jsonb,
    ADD COLUMN IF NOT EXISTS related_keys text[];
