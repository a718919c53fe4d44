-- Entity tags, and the two headers.
BEGIN;
SELECT no_plan();

SELECT is(idem.etag(ROW(1, 'a'::text, NULL::int)),
    '"' || left(encode(sha256('1(1'::bytea || int8send(1) || '1a\0000)'), 'hex'), 32) || '"', 'the encoding stays as it is');
SELECT is(idem.etag(NULL::int), NULL, 'no value, no tag');
SELECT is(idem.etag(ROW(1::smallint, 'a'::varchar)), idem.etag(ROW(1::bigint, 'a')), 'widening a column keeps the tag');
SELECT is(idem.etag('inf'::float8 - 'inf'), idem.etag('NaN'::float8), 'all NaNs are one');

CREATE TYPE mood AS ENUM ('a', 'b');
CREATE FUNCTION tag(expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT idem.etag(%s)', expression) INTO result;
    RETURN result;
END $$;
SELECT isnt(tag(a), tag(b), format('%s is not %s', a, b))
FROM (VALUES
    ($$ROW('ab', 'c')$$, $$ROW('a', 'bc')$$), ($$ROW('', NULL)$$, $$ROW(NULL, '')$$),
    ('ROW(ROW(1), 2)', 'ROW(ROW(1, 2))'), ('true', 'false'), ('1.0', '1.00'), ('0::float8', $$'-0'::float8$$),
    ('0.1::float8 + 0.2', '0.3::float8'), ($$'a'::mood$$, $$'b'::mood$$), ($$'1 day'::interval$$, $$'24 h'::interval$$),
    ($$'{1,2}'::int[]$$, $$'{{1},{2}}'::int[]$$), ($$'{1,2}'::int[]$$, $$'[0:1]={1,2}'::int[]$$),
    ($$'{1,NULL}'::int[]$$, $$'{NULL,1}'::int[]$$), ($$ROW('\x00'::bytea, ''::bytea)$$, $$ROW(''::bytea, '\x00'::bytea)$$),
    ($$'1.0'::jsonb$$, $$'1.00'::jsonb$$), ($$'1'::jsonb$$, $$'[1]'::jsonb$$), ($$'"1"'::jsonb$$, $$'1'::jsonb$$),
    ($$'{"a":"b"}'::jsonb$$, $$'["a","b"]'::jsonb$$), ($$'[[1],2]'::jsonb$$, $$'[[1,2]]'::jsonb$$),
    ($$'[true]'::jsonb$$, $$'[null]'::jsonb$$), ($$'[1,2]'::numrange$$, $$'[1,2)'::numrange$$),
    ($$'empty'::int4range$$, $$'(,)'::int4range$$), ($$'{[1,2)}'::int4multirange$$, $$'{[1,3)}'::int4multirange$$),
    ('point(1, 2)', 'point(2, 1)'), ('gen_random_uuid()', 'gen_random_uuid()'),
    ($$'10.0.0.1/8'::inet$$, $$'10.0.0.1/9'::inet$$), ($$'1 2'::int2vector$$, $$'1 3'::int2vector$$)) v (a, b);
SELECT is(array_agg(idem.etag(r)), ARRAY[idem.etag(ROW(1)), idem.etag(ROW('a'::text, 2.5))], 'records of different shapes')
FROM (VALUES (ROW(1)), (ROW('a'::text, 2.5))) v (r);

CREATE TABLE wide AS
SELECT 1 AS gone, now() AS a, current_date AS b, '1 day 2 s'::interval AS c, 0.1::float8 + 0.2 AS d, '\x01'::bytea AS e,
       tstzmultirange(tstzrange(now(), NULL)) AS f, point(0.1::float8 + 0.2, 1) AS g, 'pg_class'::regclass AS h,
       'tag'::regproc AS i, ARRAY[now()] AS j, '日本語'::name AS k, 1.5::money AS l, '日本語'::tsvector AS m;
SELECT idem.etag(w) AS before FROM wide w \gset
SET LOCAL timezone = 'Asia/Tokyo';
SET LOCAL datestyle = 'German';
SET LOCAL intervalstyle = 'iso_8601';
SET LOCAL extra_float_digits = -5;
SET LOCAL bytea_output = 'escape';
SET LOCAL quote_all_identifiers = on;
SET LOCAL client_encoding = 'SJIS';
SELECT is(idem.etag(w), :'before', 'no setting changes a tag') FROM wide w;
SELECT is(current_setting('timezone'), 'Asia/Tokyo', 'and no tag a setting');
RESET client_encoding;
ALTER TABLE wide DROP gone, ADD n int DEFAULT 7;
SELECT is(idem.etag(w), idem.etag(ROW(w.*)), 'nor do dropped columns and defaults that are not stored') FROM wide w;

CREATE TABLE toasted (compressed text, external text, items int[]);
ALTER TABLE toasted ALTER external SET STORAGE EXTERNAL;
INSERT INTO toasted VALUES (repeat('x', 100000), repeat('y', 100000), array_fill(1, '{100000}'));
SELECT is(idem.etag(t), idem.etag(ROW(repeat('x', 100000), repeat('y', 100000), array_fill(1, '{100000}'))), 'nor does TOAST')
FROM toasted t;

SELECT is(ARRAY[idem.if_match(header, etag), idem.if_match(header, etag, lenient => true), idem.if_none_match(header, etag)],
          expected::boolean[], format('%s against %s', header, coalesce(etag, 'nothing')))
FROM (VALUES
    ('"c"', '"c"', '{t,t,f}'), ('"C"', '"c"', '{f,f,t}'), ('"c"', NULL, '{f,f,t}'),
    ('"a,b", "c"', '"a,b"', '{t,t,f}'), ('"a,b", "c"', '"c"', '{t,t,f}'), ('"a,b", "c"', '"a"', '{f,f,t}'),
    ('W/"c"', '"c"', '{f,t,f}'), ('"c"', 'W/"c"', '{f,f,f}'), ('W/"c"', 'W/"c"', '{f,f,f}'),
    ('"c-gzip"', '"c"', '{f,t,t}'), ('W/"c-br"', '"c"', '{f,t,t}'), ('"d-gzip"', '"c"', '{f,f,t}'),
    ('*', '"c"', '{t,t,f}'), (' * ', NULL, '{f,f,t}'), ('"*"', '"c"', '{f,f,t}'),
    ('', '"c"', '{f,f,t}'), (E' ,\t"a",, "c" ,', '"c"', '{t,t,f}'), ('""', '""', '{t,t,f}'),
    ('"a\", "c"', '"a\"', '{t,t,f}')) v (header, etag, expected);
SELECT throws_ok(format('SELECT idem.%s(%L, %L)', matcher, header, etag), '22023', NULL, format('%s: %s', matcher, to_json(header)))
FROM unnest('{if_match,if_none_match}'::text[]) matcher, unnest(ARRAY['"c"', NULL]) etag,
     unnest(ARRAY['c', '"c', 'w/"c"', 'W/', 'W/ "c"', '"c" "d"', '"c"d', '"c", d', '*, "c"', '"c", *', '"a b"', E'"c"\n']) header;
SELECT throws_ok($$SELECT idem.if_match(NULL, '"c"')$$, '23I04', NULL, 'If-Match is required');
SELECT throws_ok($$SELECT idem.if_match(NULL, NULL)$$, '23I04', NULL, 'for a missing resource too');
SELECT is(idem.if_none_match(NULL, '"c"'), true, 'If-None-Match is not');
SELECT throws_ok($$SELECT idem.if_match('"c"', 'c')$$, '22023', NULL, 'an unquoted etag');
SELECT throws_ok($$SELECT idem.if_match('"c"', '"c"', NULL)$$, '22004', NULL, 'NULL for lenient');
SELECT throws_ok($$SELECT idem.if_match(repeat(',', 17000000), '"c"')$$, '54000', NULL, 'an oversized header');

-- Random headers against the RFC's grammar as a regular expression.
CREATE FUNCTION verdict(header text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (idem.if_match(header, '"a"'), idem.if_none_match(header, '"a"'))::text;
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN 'malformed';
END $$;
CREATE FUNCTION model(header text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN header ~ '^[ \t]*\*[ \t]*$' THEN '(t,f)'
                WHEN header !~ format('^[ \t]*(%1$s)?([ \t]*,[ \t]*(%1$s)?)*[ \t]*$', '(W/)?"[^\x01-\x20"\x7f]*"')
                    THEN 'malformed'
                ELSE ('"a"' = ANY (tags), NOT tags && ARRAY['"a"', 'W/"a"'])::text END
    FROM (SELECT ARRAY(SELECT m[1] FROM regexp_matches(header, '((?:W/)?"[^"]*")', 'g') m)) t (tags)
$$;
SELECT setseed(0.9110) \gset
CREATE TABLE headers AS
SELECT string_agg((ARRAY['"a"', '"a"', '"b"', '"a,b"', ',', ',', ', ', ' ', E'\t', 'W/', '"', 'a', '*', '\', 'é', E'\x7f'])
                      [1 + floor(random() * 16)], '') AS header
FROM generate_series(1, 20000) n, generate_series(0, n % 6) GROUP BY n;
SELECT is_empty('SELECT header FROM headers WHERE verdict(header) IS DISTINCT FROM model(header)', 'the parser agrees with the grammar');
SELECT is(count(DISTINCT verdict(header)), 4::bigint, 'on headers with every verdict') FROM headers;

SELECT * FROM finish();
ROLLBACK;
