--
-- A response is replayed only in the context in which it was produced
--
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
CREATE ROLE regress_app;
SELECT FROM idem.grant_access('regress_app');
CREATE SCHEMA acme AUTHORIZATION regress_app CREATE TABLE invoices (tenant text DEFAULT 'acme');
CREATE SCHEMA globex AUTHORIZATION regress_app CREATE TABLE invoices (tenant text DEFAULT 'globex');
GRANT CREATE ON SCHEMA public TO regress_app;
GRANT SELECT ON idem.keys, idem.in_doubt TO regress_app;
SET ROLE regress_app;

-- Every key is bound to the current schema at its claim, not at its completion.
SET search_path = acme;
BEGIN;
SELECT outcome FROM idem.claim('s', 'plain', 'request');
SELECT scope AS http_scope FROM idem.claim_http('User:1', 'POST', '/', 'http', NULL, '') \gset
SET search_path = globex;
SELECT outcome FROM idem.claim('s', 'plain', 'request');
SELECT idem.complete('s', 'plain', 'of acme'), idem.complete_http(:'http_scope', 'http', 200, NULL, 'of acme');
COMMIT;
SET search_path = acme;
SELECT outcome FROM idem.claim('s', 'leased', 'request', lease => '1 us');
SELECT outcome FROM idem.run('s', 'run', 'SELECT 1');

-- A recovery worker can run under any schema, and the key retains that of its claim.
SET search_path = globex;
SELECT outcome FROM idem.claim('s', 'leased', 'request');
SELECT key, schema_name FROM idem.in_doubt;
SELECT attempt FROM idem.recover('s') \gset
SELECT idem.complete('s', 'leased', 'of acme', attempt => :attempt);

CREATE VIEW public.outcomes AS
SELECT 'claim', outcome, response FROM idem.claim('s', 'plain', 'request') UNION ALL
SELECT 'leased', outcome, response FROM idem.claim('s', 'leased', 'request') UNION ALL
SELECT 'peek', outcome, response FROM idem.peek('s', 'plain') UNION ALL
SELECT 'run', outcome, response FROM idem.run('s', 'run', 'SELECT 1') UNION ALL
SELECT 'claim_http', outcome, status::text FROM idem.claim_http('User:1', 'POST', '/', 'http', NULL, '');
TABLE public.outcomes;
SET search_path = '';
SELECT DISTINCT outcome FROM public.outcomes;
SET search_path = pg_temp, acme, public;
TABLE public.outcomes;

-- An expired key is bound anew.
SELECT outcome FROM idem.run('s', 'expired', 'SELECT 1', ttl => '1 us');
SET search_path = globex;
SELECT outcome FROM idem.run('s', 'expired', 'SELECT 1');
SELECT outcome FROM idem.run('s', 'expired', 'SELECT 1');

-- run() is bound to the tables that it resolved, also through a function or a nested replay.
SET search_path = public, acme;
CREATE FUNCTION count_invoices() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM invoices); END';
CREATE VIEW table_outcomes AS
SELECT key, outcome, response
FROM (VALUES ('table', 'INSERT INTO invoices DEFAULT VALUES RETURNING *'),
             ('function', 'SELECT count_invoices()'),
             ('nested', $$SELECT response FROM idem.run('t', 'inner', 'TABLE invoices')$$),
             ('nested replay', $$SELECT response FROM idem.run('t', 'inner', 'TABLE invoices')$$),
             ('no table', 'SELECT 1 AS n')) AS requests (key, statement),
     idem.run('t', key, statement);
TABLE table_outcomes;
SET search_path = public, globex, acme;
TABLE table_outcomes;
SET search_path = public;
SELECT outcome FROM idem.peek('t', 'table');
SET search_path = public, acme, globex;
SELECT outcome, count(*) FROM table_outcomes GROUP BY 1;
ALTER TABLE acme.invoices RENAME TO bills;
SELECT outcome FROM idem.peek('t', 'table');
RESET search_path;

-- run() is bound to the settings that policies and views read, and to no others.
CREATE FUNCTION sql_tenant() RETURNS text STABLE LANGUAGE sql AS $$SELECT nullif(CURRENT_SETTING ( 'app.tenant'::text, true), '')$$;
CREATE FUNCTION atomic_tenant() RETURNS text STABLE RETURN current_setting('app.tenant');
CREATE FUNCTION "PlTenant"() RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.sql_tenant(); END';
CREATE FUNCTION is_tenant(text) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 = "PlTenant"(); END';
CREATE FUNCTION get_setting(text) RETURNS text STABLE LANGUAGE plpgsql AS $$BEGIN RETURN current_setting('app.' || $1); END$$;
CREATE FUNCTION show_tenant() RETURNS text LANGUAGE plpgsql AS 'DECLARE t text; BEGIN SHOW app.tenant INTO t; RETURN t; END';
CREATE VIEW my_tenants AS SELECT current_setting('app.tenant') AS id;
CREATE TABLE policies (key, condition) AS
VALUES ('literal', $$tenant = current_setting('App.Tenant')$$),
       ('subquery', $$tenant = (SELECT current_setting('app.tenant', true))$$),
       ('view', 'tenant IN (TABLE my_tenants)'),
       ('sql', 'tenant = sql_tenant()'),
       ('atomic', 'tenant = atomic_tenant()'),
       ('plpgsql', 'is_tenant(tenant)'),
       ('unknown_computed', $$tenant = current_setting('app.' || 'tenant')$$),
       ('unknown_parameter', $$tenant = get_setting('tenant')$$),
       ('unknown_show', 'tenant = show_tenant()');
\set ECHO none
SELECT format('CREATE TABLE %1$I AS SELECT unnest(ARRAY[''acme'', ''globex'']) AS tenant;
               ALTER TABLE %1$I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
               CREATE POLICY by_tenant ON %1$I USING (%s)', key, condition) AS ddl
FROM policies \gexec
\set ECHO all
CREATE VIEW setting_outcomes AS
SELECT key, outcome, response
FROM (SELECT key, format('TABLE %I', key) FROM policies UNION ALL
      VALUES ('view only', 'TABLE my_tenants'),
             ('nested replay', $$SELECT response FROM idem.peek('p', 'literal')$$)) AS requests (key, statement),
     idem.run('p', key, statement);
SET app.tenant = 'acme';
TABLE setting_outcomes;
SET app.tenant = 'globex';
SELECT outcome, count(*), count(response) FROM setting_outcomes GROUP BY 1;
SET app.tenant = 'acme';
SET app.unused = '';
SELECT outcome, count(*) FROM setting_outcomes GROUP BY 1;
SET app.request_id = '2';
SELECT key FROM setting_outcomes WHERE outcome = 'mismatch';

-- A statement that sets the tenant itself is bound to the value from before it.
CREATE FUNCTION read_as(text) RETURNS text LANGUAGE plpgsql AS
$$BEGIN PERFORM set_config('app.tenant', $1, true); RETURN (TABLE literal); END$$;
RESET app.tenant;
SELECT outcome, response, current_setting('app.tenant') FROM idem.run('p', 'sets', $$SELECT read_as('acme')$$);
SELECT outcome, response, current_setting('app.tenant') FROM idem.run('p', 'sets', $$SELECT read_as('acme')$$);

-- The value of a setting is not stored.
RESET ROLE;
SELECT depends_on FROM idem.key_store WHERE (scope, key) IN (('p', 'sql'), ('t', 'table')) ORDER BY key;

SET client_min_messages = warning;
DROP OWNED BY regress_app CASCADE;
DROP ROLE regress_app;
