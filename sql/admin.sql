-- purge(), reset(), and the arguments of grant_access().
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

-- purge() deletes up to max_rows expired rows, from any table, and nothing else.
INSERT INTO idem.once_store
SELECT 's', g, now() + CASE g % 2 WHEN 0 THEN interval '-1 s' ELSE '1 day' END FROM generate_series(1, 30000) g;
SELECT outcome FROM idem.run('s', 'expired', 'SELECT 1', ttl => '1 us');
SELECT outcome FROM idem.run('s', 'live', 'SELECT 1');
SELECT outcome FROM idem.claim('s', 'unfinished', 'r', ttl => '1 us', lease => '1 us');
SELECT idem.purge(0), idem.purge(1), idem.purge();

BEGIN;
SELECT idem.purge();
ROLLBACK;
SELECT idem.purge(9223372036854775807), idem.purge();
SELECT count(*), min(keep_until) > now() FROM idem.once_store;
SELECT key FROM idem.key_store ORDER BY key;

-- It sees its own transaction's rows, at any isolation level.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT idem.once('s', 'mine', '1 us');
SELECT idem.purge();
COMMIT;

SELECT idem.purge(NULL);
SELECT idem.purge(-1);
BEGIN READ ONLY;
SELECT idem.purge();
ROLLBACK;

-- Every table of the extension is known, and will be dumped.
SELECT objid::regclass FROM pg_depend JOIN pg_class c ON c.oid = objid
WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND relkind NOT IN ('v', 'c')
  AND (objid NOT IN (SELECT tbl FROM idem._tables)
       OR objid NOT IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'idem'));

-- reset() needs idem.testing, and empties every table and the throttle.
SELECT allowed FROM idem.throttle('t', 'k', 1, '1 day');
SELECT idem.reset();
SELECT allowed FROM idem.throttle('t', 'k', 1, '1 day');
SET idem.testing = on;
BEGIN READ ONLY;
SELECT idem.reset();
ROLLBACK;
SELECT allowed FROM idem.throttle('t', 'k', 1, '1 day');
SELECT idem.reset();
SELECT (SELECT count(*) FROM idem.once_store), (SELECT count(*) FROM idem.key_store);
SELECT allowed FROM idem.throttle('t', 'k', 1, '1 day');
SELECT outcome FROM idem.run('s', 'live', 'SELECT 1');
RESET idem.testing;

CREATE ROLE regress_admin_app;
SELECT idem.grant_access(NULL);
SELECT idem.grant_access('');
SELECT idem.grant_access('regress_admin_app', NULL);
SELECT idem.grant_access('regress_admin_app; DROP TABLE t');
SELECT idem.grant_access('regress_admin_app', '{keys, mony}');
SELECT idem.revoke_access('regress_admin_app', '{NULL}');
SELECT idem.grant_access('regress_admin_app', '{}');
SELECT has_schema_privilege('regress_admin_app', 'idem', 'USAGE');

-- Both can be repeated, and PUBLIC is a grantee as in GRANT.
SELECT idem.grant_access('public', '{keys}'), idem.grant_access('public', '{keys}');
SELECT has_table_privilege('regress_admin_app', 'idem.in_doubt', 'SELECT');
SELECT idem.revoke_access('public'), idem.revoke_access('public');
SELECT has_table_privilege('regress_admin_app', 'idem.in_doubt', 'SELECT');
DROP ROLE regress_admin_app;
