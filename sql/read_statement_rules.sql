-- read_statement reads a value in the one way that the file and the arguments allow.  Otherwise
-- the error suggests arguments, and this test calls it again with each of them.
\set ECHO none
\pset format unaligned
\pset tuples_only on
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

-- Returns the lines, or the error and the result of each suggestion.  In "file", "|" ends a line.
CREATE FUNCTION try_read(file text, arguments jsonb, indent text) RETURNS text
LANGUAGE plpgsql AS $f$
DECLARE
    result text;
    detail text;
    hint text;
    suggestion text[];
BEGIN
    EXECUTE format($$SELECT string_agg(concat_ws(' ', at::date, amount), ', ')
                     FROM idem.read_statement($1%s)$$,
                   (SELECT string_agg(format(', %s => %s', key, value), '')
                    FROM jsonb_each_text(arguments)))
    INTO result USING convert_to(replace(file, '|', E'\n'), 'UTF8');
    RETURN coalesce(result, 'no lines');
EXCEPTION WHEN data_exception THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    result := rtrim(format('%s %s. %s', SQLSTATE, SQLERRM, detail));
    FOR suggestion IN SELECT regexp_matches(hint, $$(\w+) => ('(?:[^']|'')*'|false)$$, 'g') LOOP
        EXIT WHEN length(indent) > 8;
        result := result || format(E'\n%s%s => %s: %s', indent, suggestion[1], suggestion[2],
            try_read(file, arguments || jsonb_object(suggestion), indent || '    '));
    END LOOP;
    RETURN result;
END
$f$;

CREATE FUNCTION show_case(name text, file text, columns text = NULL, debit_sign text = NULL)
RETURNS text LANGUAGE sql AS $$
    SELECT name || ': ' || try_read(file, jsonb_strip_nulls(jsonb_build_object(
        'columns', quote_literal(columns), 'debit_sign', quote_literal(debit_sign))), '    ')
$$;

\echo -- Signs
SELECT show_case(name, file, columns) FROM (VALUES
    ('negative credit', 'date,reference,debit,credit|2026-01-14,a,42.10,|2026-01-15,b,,-300', NULL),
    ('negative credit, by direction',
     'date,kind,reference,amount|2026-01-14,DEBIT,a,42.10|2026-01-15,CREDIT,b,-300',
     '{"direction": "kind"}'),
    ('lone reversal', 'date,reference,debit,credit|2026-01-15,a,-80,|2026-01-15,b,,25', NULL),
    ('default direction',
     'date,reference,amount,direction|2026-01-14,a,80,debit|2026-01-15,b,25,credit', NULL),
    ('unmapped direction', 'on,way,sum|2026-01-14,Af,80|2026-01-15,Bij,25',
     '{"at": "on", "amount": "sum"}'),
    ('unmapped direction among other types', '2026-01-14,DEBIT,80|2026-01-15,FEE,25',
     '{"at": 1, "amount": 3}'),
    ('unmapped direction, and a reversal',
     'date,reference,amount,type|2026-01-14,a,80,D|2026-01-15,b,25,C|2026-01-16,c,-5,D', NULL),
    ('unmapped signs', 'date,reference,amount,x|2026-01-14,a,80,-|2026-01-15,b,25,+', NULL),
    ('unknown letters', 'date,reference,amount,x|2026-01-14,a,80,B|2026-01-15,b,25,A', NULL),
    ('a direction that agrees with the signs',
     'date,reference,amount,type|2026-01-14,a,-80,DEBIT|2026-01-15,b,25,CREDIT', NULL),
    ('a card type and a dash are no directions',
     'date,reference,amount,card,x|2026-01-14,a,80,debit,-|2026-01-15,b,-25,prepaid,-'
     '|2026-01-16,c,-5,prepaid,-', NULL),
    ('Japanese directions', 'date,reference,amount,区分|2026-01-14,a,80,出金|2026-01-15,b,25,入金',
     '{"direction": "区分"}'),
    ('suffixes', 'date,reference,amount|2026-01-14,a,80 DEB|2026-01-15,b,25 CRE|2026-01-16,c,5 S',
     NULL),
    ('unknown suffix', 'date,reference,amount|2026-01-14,a,80.00 DBX', NULL),
    ('currencies', 'date,reference,amount,currency|2026-01-14,a,80 CHF,|2026-01-14,b,2 SOL,sol'
     '|2026-01-14,c,3 eur,', NULL),
    ('two signs', 'date,reference,amount|2026-01-14,a,-80 DEB', NULL)
) AS cases (name, file, columns);
SELECT show_case('DR is a debit under any debit_sign',
                 'date,reference,debit,credit|2026-01-14,a,80 DR,|2026-01-15,b,5 CR,', NULL, sign)
FROM unnest('{+, -}'::text[]) AS sign;

\echo -- Card statements, whose charges have no sign
SELECT show_case(name, file, columns) FROM (VALUES
    ('only charges', '2026-01-14,Cafe,$4.50', '{"at": 1, "amount": 3}'),
    ('charges and a repayment', 'Date,Description,Amount|2026-01-14,Cafe,4.50|2026-01-15,Books,12'
     '|2026-01-16,Thank you,-300', '{"reference": "Description"}'),
    ('a charge and a refund', '2026-01-14,4.50|2026-01-15,-12', '{"at": 1, "amount": 2}'),
    ('the default mapping', 'Date,Card Member,Amount,Reference|2026-01-14,A,4.50,r1', NULL),
    ('a plus marks a credit', '2026-01-14,Cafe,£4.50|2026-01-15,Thank you,+ £300',
     '{"at": 1, "amount": 3}'),
    ('a dash confirms nothing', '2026-01-14,x,4.50|2026-01-15,y,12|2026-01-16,-,-300',
     '{"at": 1, "amount": 3}'),
    ('a card type confirms nothing', '2026-01-14,credit,4.50', '{"at": 1, "amount": 3}'),
    ('one balance confirms nothing', '2026-01-14,4.50,90', '{"at": 1, "amount": 2, "balance": 3}'),
    ('no argument: a standard header', 'ID,Date,Reference,Amount,|t1,2026-01-14,a,4.50,', NULL),
    ('no argument: most are negative', '2026-01-14,4.50|2026-01-15,-12|2026-01-16,-3',
     '{"at": 1, "amount": 2}'),
    ('no argument: all have signs', '2026-01-14,+4.50|2026-01-15,+12', '{"at": 1, "amount": 2}'),
    ('no argument: a running balance', '2026-01-14,4.50,90|2026-01-15,12,102',
     '{"at": 1, "amount": 2, "balance": 3}'),
    ('no argument: a negative debit', '2026-01-14,ACH,4.50|2026-01-15,ACH,12|2026-01-16,DEBIT,-3',
     '{"at": 1, "amount": 3}')
) AS cases (name, file, columns);
SELECT show_case('a plus on every charge', '2026-01-14,+4.50|2026-01-15,-300',
                 '{"at": 1, "amount": 2}', '+');

\echo -- Dated balances with unknown labels
SELECT show_case(name, 'date,reference,amount' || rows) FROM (VALUES
    ('opening and closing', '|2026-01-01,Alkusaldo,900|2026-01-14,inv-1,-80|2026-01-31,Loppusaldo,820'),
    ('newest first, with dates in the labels', '|2026-01-31,Stan na 31.01.2026,820'
     '|2026-01-14,inv-1,-80|2026-01-01,Z dnia 01.01.2026,900'),
    ('below each day', '|2026-01-13,inv-1,5|2026-01-13,Egyenleg 13.01,905|2026-01-14,inv-2,-80'
     '|2026-01-14,Egyenleg 14.01,825|2026-01-15,Egyenleg 15.01,825'),
    ('above each day, newest first', '|2026-01-14,잔액,825|2026-01-14,inv-2,-80|2026-01-13,잔액,905'
     '|2026-01-13,inv-1,5'),
    ('a payee that fits once', '|2026-01-13,Cafe,5|2026-01-14,inv-1,3|2026-01-15,Cafe,8'
     '|2026-01-16,Cafe,4'),
    ('a payee with equal amounts', '|2026-01-13,Cafe,5|2026-01-14,Cafe,5')
) AS cases (name, rows);

\echo -- Rows that are not payments
SELECT show_case(name, 'date,reference,amount' || rows, columns) FROM (VALUES
    ('dated balances that add up', '|2026-01-01,Balance brought forward,900|2026-01-14,a,-80'
     '|2026-01-31,Balance carried forward,820', NULL),
    ('payments that are named like balances', '|2026-01-01,a,1|2026-01-02,Previous balance due,9'
     '|2026-01-14,Final balance payment,8|2026-01-31,b,2', NULL),
    ('one dated balance', '|2026-01-01,前月繰越,900|2026-01-14,a,-80', NULL),
    ('daily balances', '|2026-01-13,a,5|2026-01-13,Saldo per 13.01.2026,905|2026-01-14,b,-80'
     '|2026-01-14,Saldo per 14.01.2026,825', NULL),
    ('a payee called Total', '|2026-01-13,Total Energies,-5|2026-01-14,Balance transfer,-80', NULL),
    ('a dated total with an unknown label',
     '|2026-01-13,a,5|2026-01-14,b,7|2026-01-15,c,-80|2026-01-31,Yhteensä,-68', NULL),
    ('a payment that equals the others', '|2026-01-13,a,5|2026-01-14,b,5|2026-01-15,c,5'
     '|2026-01-31,inv-4,15', NULL),
    ('statuses', ',status|2026-01-14,a,-80,Failed|2026-01-14,b,-25,Completed|2026-01-15,c,-5,Pending',
     '{"at": "date", "amount": "amount"}'),
    ('a status, with columns by position', ',status|2026-01-14,a,-80,Rechazado', '{"at": 1, "amount": 3}'),
    ('a status that exclude omits', ',status|2026-01-14,a,-80,Failed|2026-01-15,c,-5,Rechazado',
     '{"exclude": {"status": "failed"}}'),
    ('statuses by include', ',status|2026-01-14,a,-80,Failed|2026-01-15,c,-5,Pagado',
     '{"include": {"Status": ["pagado", "x"]}}'),
    ('shifted cells under include', ',status|2026-01-14,a,-80,ok|2026-01-15,c,1,500,ok',
     '{"include": {"status": "ok"}}'),
    ('a status in another column', ',info|2026-01-14,a,-80,Umsatz vorgemerkt|2026-01-15,b,-1,', NULL),
    ('a status that is disabled', ',status|2026-01-14,a,-80,Gold', '{"status": null}'),
    ('pending rows', '|2026-01-14,a,-80|,b,-25|Pending,c,-5', NULL),
    ('a footer record', ',type|2026-01-14,a,-80,ROW|2026-01-14,b,-25,ROW|2,EUR,-105,FOOT', NULL),
    ('records by type', ',type|2026-01-14,a,-80,ROW|2,EUR,-105,FOOT', '{"include": {"4": "ROW"}}'),
    ('a dated note', '|2026-01-14,a,-80|2026-01-15,It''s now 1.2%,', NULL),
    ('a prefix', '|2026-01-14,a,-80|2026-01-15,Carry 15,7', '{"exclude": {"reference": "carry *"}}'),
    ('text for an amount', '|2026-01-14,a,-80|2026-01-15,b,on hold', NULL),
    ('a filter on a missing column', '|2026-01-14,a,-80', '{"exclude": {"state": "x"}}')
) AS cases (name, rows, columns);
SELECT show_case('a dated note, with two amount columns',
                 'date,reference,debit,credit|2026-01-14,a,80,|2026-01-14,b,,5|2026-01-15,note,,');
SELECT show_case('a repeated header that include does not match',
                 'date,reference,amount,t|2026-01-14,a,-80,x|t,amount,date,reference|x,-5,2026-01-15,b',
                 '{"include": {"t": "x"}}');

\echo -- Running balances
SELECT show_case(name, 'date,reference,amount,balance' || rows, columns) FROM (VALUES
    ('oldest first', '|2026-01-14,a,-80,920|2026-01-15,b,-25,895|2026-01-16,c,5,900', NULL),
    ('newest first', '|2026-01-16,c,5,900|2026-01-15,b,-25,895|2026-01-14,a,-80,920', NULL),
    ('a missing line', '|2026-01-14,a,-80,920|2026-01-16,c,-5,890', NULL),
    ('a missing line, newest first', '|2026-01-16,c,-5,890|2026-01-14,a,-80,920', NULL),
    ('both orders', '|2026-01-14,a,-80,920|2026-01-14,b,-25,895|2026-01-14,c,1,920', NULL),
    ('an unknown label', '|2026-01-14,a,-80,920|2026-01-31,Loppusaldo,920,920', NULL),
    ('end-of-day balances', '|2026-01-13,a,1,1000|2026-01-14,b,-80,|2026-01-14,c,-20,900', NULL),
    ('rows with only a balance', '|2026-01-01,x,,1000|2026-01-14,b,-80,920|2026-01-31,y,,920', NULL),
    ('a row whose amount is elsewhere', '|2026-01-14,b,-80,920|2026-01-31,y,,900', NULL),
    ('inverted', '|2026-01-14,a,10,90|2026-01-15,b,10,80', NULL),
    ('deducted fees', ',fee|2026-01-14,a,-80,920,0|2026-01-15,b,-25,894,1|2026-01-16,c,5,897,-2', NULL),
    ('two currencies', ',currency|2026-01-14,a,1,11,EUR|2026-01-14,b,2,52,USD|2026-01-15,c,3,14,EUR',
     NULL),
    ('an excluded payment', '|2026-01-14,a,-80,920|2026-01-15,b,-25,895|2026-01-16,c,5,900',
     '{"exclude": {"reference": "b"}}'),
    ('joined files', '|2026-01-14,a,-80,920|date,reference,amount,balance|2026-03-01,b,5,5', NULL),
    ('disabled', '|2026-01-14,a,-80,920|2026-01-16,c,-5,890', '{"balance": null}')
) AS cases (name, rows, columns);

\echo -- Dates
SELECT show_case(date, 'date;reference;amount|' || date || ';a;1') FROM unnest(ARRAY[
    '26.01.08', '08.01.08', '8.01.08', '01.03.2026', '03.25.2026', '31.12.99', '26-Jan-08',
    '26年1月8日', '08年01月08日', 'R8.01.08', 'R08/01/08', '令和8年1月14日', '令和元年5月1日', 'H31.4.30',
    '2026/01/08(木)', '2026年1月8日（木） 10:30', '2026年1月8日 木曜日', '26.01.08 (Thu)', 'Sat 26.01.08',
    '2026/01/08(金)', '1月8日', '8 Jan 10:30', '01/08', '2月29日']) AS date;
SELECT show_case('across New Year', 'date,reference,amount|12/28,a,1|1/4,b,2',
                 '{"last_month": "2026-01"}');
SELECT show_case('a day of one digit does not suggest an era',
                 'date,reference,amount|5/1/26,a,1|13/1/26,b,2');
SELECT at::date FROM idem.read_statement(E'date,reference,amount\n26-Jan-08,a,1', date_order => 'YMD');

\echo -- Accounts
SELECT show_case('CSV', 'date,reference,amount,account|2026-01-14,a,1,X 1|2026-01-14,b,2,Y');
SELECT show_case('CSV, with another filter',
                 'date,reference,amount,account|2026-01-14,a,1,X|2026-01-14,b,2,Y|2026-01-14,c,3,Y',
                 '{"include": {"reference": ["a", "b"]}}');
SELECT show_case('MT940', ':20:1|:25:X|:60F:C260113EUR0,|:61:260114C1,NTRFa|:62F:C260114EUR1,|-|'
                 ':20:2|:25:Y|:60F:C260113EUR0,|:61:260114C2,NTRFb|:62F:C260114EUR2,', columns)
FROM unnest(ARRAY[NULL, '{"include": {"account": "y"}}', '{"include": {"account": "Z"}}',
                  '{"exclude": {"account": "X"}}']) AS columns;

\echo -- Ids
SELECT 'columns that the default mapping only checks do not change an id',
       count(DISTINCT id) = 1 AND count(*) = 2
FROM unnest(ARRAY[E'date,reference,amount\n2026-01-14,a,1',
                  E'date,reference,amount,id,balance,account\n2026-01-14,a,1,t1,5,X']) AS file,
     idem.read_statement(file::bytea);
SELECT 'equal payments in two files', columns, count(DISTINCT id)
FROM unnest(ARRAY['{}', '{"id": "txn"}', '{"id": ["detail"]}', '{"balance": "balance"}']) AS columns,
     unnest(ARRAY['t1,Cafe,95.50', 't2,Parking,91.00']) AS cells,
     idem.read_statement(
         (E'date,reference,amount,txn,detail,balance\n2026-01-14,,-4.50,' || cells)::bytea, columns::jsonb)
GROUP BY columns ORDER BY columns COLLATE "C";
SELECT id FROM idem.read_statement(
    E'date,reference,amount,txn,balance\n2026-01-14,a,1,t1,1\n2026-01-14,a,1,,2.00',
    '{"id": "txn", "balance": "balance"}');
SELECT show_case('a repeated id', 'date,reference,amount,txn|2026-01-14,a,-1,t1|2026-01-14,b,-2,t1',
                 '{"id": "txn"}');

\echo -- Periods
SELECT name, p.* FROM (VALUES
    ('no balances', '|2026-01-16,a,1|2026-01-14,b,2'),
    ('oldest first', ',balance|2026-01-14,a,-80,920|2026-01-15,b,-25,895|2026-01-16,c,5,'),
    ('newest first', ',balance|2026-01-16,c,5,900|2026-01-15,b,-25,895|2026-01-14,a,-80,920'),
    ('newest first on one day', ',balance|2026-01-14,b,-25,895|2026-01-14,a,-80,920'),
    ('balance rows', '|,Opening balance,10|2026-01-14,a,5|,Closing balance,15'),
    ('accounts', ',account,currency,balance|2026-01-14,a,1,X,eur,1|2026-01-15,b,2,Y,eur,7')
) AS cases (name, rows),
idem.read_statement_periods(replace('date,reference,amount' || rows, '|', E'\n')::bytea,
                            time_zone => 'Europe/Berlin') AS p;

\echo -- Unsupported formats
SELECT try_read(file, '{}', '    ') FROM unnest(ARRAY[
    'OFXHEADER:100|DATA:OFXSGML||<OFX>',
    '<?xml version="1.0"?><?OFX OFXHEADER="200"?><OFX></OFX>',
    '01,BANK,US,260114,0800,1,80,,2/|02,US,BANK,1,260114,,USD,2/|03,123,USD/',
    rpad('10300801150801140801140999', 200) || '|' || rpad('9', 200),
    ':20:S1|:25:1|:34F:EUR0,|:13D:2601141200+0100|:61:260114D80,NTRFa|:90D:1EUR80,|-',
    E'PK\x03\x04',
    '<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"></Workbook>',
    '<html><table></table></html>',
    '<Document><BkToCstmrDbtCdtNtfctn></BkToCstmrDbtCdtNtfctn></Document>',
    '!Type:Bank', '%PDF-1.7']) AS file;
\set VERBOSITY terse
SELECT idem.read_statement('\xd0cf11e0a1b11ae100');

\echo -- Malformed options
SELECT try_read('', jsonb_build_object('columns', quote_literal(columns)), '') FROM unnest(ARRAY[
    '{"include": []}', '{"include": {}}', '{"exclude": "x"}', '{"exclude": {"a": true}}',
    '{"include": {"0": "x"}}', '{"credit_sign": "minus"}', '{"last_month": "2026-13"}',
    '{"last_month": 2026}', '{"era": "meiji"}', '{"id": [[]]}', '{"at": null}']) AS columns;
