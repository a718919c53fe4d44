ALTER TABLE idem.key_store
    ADD COLUMN IF NOT EXISTS body bytea,
    ADD COLUMN IF NOT EXISTS claimed_at timestamptz,
    ADD COLUMN IF NOT EXISTS doubted_at timestamptz,
    ADD COLUMN IF NOT EXISTS shown_to text COLLATE "C";
ALTER TABLE idem.once_store ADD COLUMN IF NOT EXISTS seen_at timestamptz;

