--
-- The start of every script
--
-- "make" assembles the scripts from these parts, in this order:
--
--   first.sql
--   to install: each feature's tables.sql
--   to update:  update_begin.sql, and the deltas in updates/ since the old release
--   the current definitions: every other SQL file, and last.sql
--   to update:  update_end.sql
--
-- The current definitions run in both, so they say OR REPLACE.
--
-- A backslash in a string would depend on standard_conforming_strings, so there are none.
--

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION idem" or "ALTER EXTENSION idem UPDATE" to load this file. \quit

-- Whoever owns the schema could swap the objects in it, and a function or
-- operator that was planted there could be chosen instead of ours.
DO $$
DECLARE
    home pg_catalog.oid := 'idem'::pg_catalog.regnamespace;
BEGIN
    IF EXISTS (SELECT
               FROM (SELECT oid, nspowner FROM pg_catalog.pg_namespace
                     UNION ALL SELECT pronamespace, proowner FROM pg_catalog.pg_proc
                     UNION ALL SELECT oprnamespace, oprowner FROM pg_catalog.pg_operator
                     UNION ALL SELECT typnamespace, typowner FROM pg_catalog.pg_type) o (schema, owner)
               JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) o.owner
               WHERE o.schema OPERATOR(pg_catalog.=) home AND NOT r.rolsuper) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "idem", or something in it, is not owned by a superuser',
            HINT = 'Drop or rename that schema, and create the extension again.';
    END IF;
END
$$;

-- What was there before this script, and keeps its privileges.
SELECT set_config('idem_script.old_objects', array_agg(objid)::text, true)
FROM (SELECT objid FROM pg_depend
      WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'idem')
      UNION ALL
      SELECT 0) AS members;
