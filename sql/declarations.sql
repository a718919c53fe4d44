--
-- A function that is declared otherwise than the library expects is refused, and reads or returns no garbage
--
\set VERBOSITY sqlstate

-- Every C function, with one argument less and one more.
CREATE FUNCTION misdeclare(f pg_proc, types oid[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FUNCTION wrong(%s) RETURNS text LANGUAGE c AS %L, %L',
                   (SELECT string_agg('text', ', ') FROM unnest(types)), f.probin, f.prosrc);
    EXECUTE format('SELECT wrong(%s)', (SELECT string_agg('NULL', ', ') FROM unnest(types)));
    RAISE SQLSTATE '00001';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END
$$;
CREATE VIEW c_functions AS
SELECT p, proargtypes::oid[] AS types, pronargs, prosrc FROM pg_proc p
WHERE pronamespace = 'idem'::regnamespace AND probin IS NOT NULL;

SELECT misdeclare(p, types[1:]), count(*) > 50 AS many FROM c_functions WHERE pronargs > 0 GROUP BY 1;
SELECT misdeclare(p, types || 0::oid), count(*) > 50 AS many FROM c_functions GROUP BY 1;
SELECT '_' || replace(extversion, '.', '_') AS suffix FROM pg_extension WHERE extname = 'idem' \gset
SELECT prosrc AS without_version FROM c_functions WHERE prosrc !~ (:'suffix' || '$');
\set peek idem_peek :suffix
\set read_stats idem_read_stats :suffix

-- A result with a column more, a column less, or no columns.
CREATE FUNCTION wide(text, text, OUT a text, OUT b int, OUT c text, OUT d jsonb, OUT e text)
LANGUAGE c AS '$libdir/idem', :'peek';
CREATE FUNCTION narrow(text, text, OUT a text, OUT b int) LANGUAGE c AS '$libdir/idem', :'peek';
CREATE FUNCTION scalar(text, text) RETURNS text LANGUAGE c AS '$libdir/idem', :'peek';
CREATE FUNCTION wide_set(OUT a text, OUT b text, OUT c bigint, OUT d text) RETURNS SETOF record
LANGUAGE c AS '$libdir/idem', :'read_stats';
SELECT * FROM wide('s', 'k');
SELECT * FROM narrow('s', 'k');
SELECT * FROM scalar('s', 'k');
SELECT allowed FROM idem.rate_limit('something', 'to count', 1, '1 s');
SELECT * FROM wide_set();
