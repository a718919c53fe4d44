--
-- The tables that features have declared (registry.h)
--

-- A table starts with the column that Citus distributes it by.  But a primary
-- key starts with the client's key, unless views need it to find a whole queue or
-- book.  That decides most comparisons at once, and keys that grow with time, such
-- as UUIDv7, go to one page instead of one for each scope.

CREATE OR REPLACE FUNCTION idem._registered_tables(OUT name name, OUT colocated_with name, OUT before_cleanup name)
RETURNS SETOF record LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'idem_registered_tables';

CREATE OR REPLACE VIEW idem._tables AS
SELECT c.oid::regclass AS tbl,
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'keep_until') AS expires,
       EXISTS (SELECT FROM pg_subscription_rel
               WHERE srrelid = c.oid OR pg_partition_root(srrelid) = c.oid) AS subscribed,
       r.colocated_with, r.before_cleanup
FROM idem._registered_tables() r
JOIN pg_class c ON c.relname = r.name AND c.relnamespace = 'idem'::regnamespace;
