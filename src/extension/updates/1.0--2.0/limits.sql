-- The new type stops a statement that is still running with 1.0's library, which would mix up the logs.
SELECT idem._on_this_node('ALTER TABLE idem.limit_store ALTER key TYPE varchar COLLATE "C"');
ALTER TABLE idem.limit_store ADD COLUMN IF NOT EXISTS logs bigint[];
