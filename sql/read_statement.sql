-- read_statement on CSV: an ordinary file gives what a clean one does, or an error that names the cause.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE FUNCTION file(text, name = 'UTF8') RETURNS bytea LANGUAGE sql AS 'SELECT convert_to($1, $2)';
CREATE FUNCTION lines(file bytea, columns jsonb = NULL, encoding name = 'UTF8') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat_ws(' ', id, at, reference, trim_scale(amount)), E'\n') FROM idem.read_statement($1, $2, $3)
$$;

-- These ids are stored by users, and can never change.
SELECT file(E'at,reference,amount\n2025-12-05,Müller,1234.50\n2025-12-24,007,-10.7\n2025-12-24,007,-10.7\n') AS clean \gset
SELECT lines(:'clean');

-- Each of these is the same file.
SELECT name, lines(file(content), columns::jsonb) = lines(:'clean') FROM (VALUES
    ('semicolons', E'at;reference;amount\n05.12.2025;Müller;1.234,50\n24.12.2025;007;-10,7\n24.12.2025;007;-10,7', NULL),
    ('tabs, CR', E'at\treference\tamount\r12/5/2025\tMüller\t1,234.50\r12/24/2025\t007\t(10.70)\r12/24/2025\t007\t10.70-\r', NULL),
    ('byte order mark, mixed ends', E'\uFEFFat,reference,amount\r\n2025/12/05,Müller,"1,234.50"\n2025/12/24,007,-10.7\r2025/12/24,007,-10.7\r\n\x1a', NULL),
    ('header', E' AMOUNT ,Other,"Re ference", Date\n1234.5,x,Müller,5/12/2025\n-10.7,,007,24/12/2025\n-10.7,,007,24/12/2025', NULL),
    ('titles, notes, totals', E'sep=,\n"Bank ""A"", Berlin"\nPeriod,2025-12-01,2025-12-31\nBalance,,99\n\nat,reference,amount\n\n2025-12-05,Müller,1234.50\n,,\n'
        ',a note,\n\\.\nSubtotal,,1234.50\nat,reference,amount\n2025-12-24,007,-10.7\n2025-12-24,007,-10.7\n  \nTotal (3),,1213.10\n3 lines\n,,Page 1', NULL),
    ('a total in another language', E'at,reference,amount\n2025-12-05,Müller,1234.50\n2025-12-24,007,-10.7\n2025-12-24,007,-10.7\nYhteensä,,1213.1', NULL),
    ('a total for each side', E'at;reference;amount\n05.12.2025;Müller;1.234,50\n24.12.2025;007;-10,7\n24.12.2025;007;-10,7\n'
        ';Total credits:;1.234,50\n;Total debits:;-21,40', NULL),
    ('a dated total', E'at,reference,amount\n2025-12-05,Müller,1234.50\n2025-12-24,007,-10.7\n2025-12-24,007,-10.7\n2025-12-31,Total,1213.1', NULL),
    ('dated balances', E'at,reference,amount\n2025-12-01,Opening balance,1\n2025-12-05,Müller,1234.50\n2025-12-24,007,-10.7\n2025-12-24,007,-10.7\n'
        '2025-12-31,Closing Balance,1214.10', NULL),
    ('joined files', E'at,reference,amount\n2025-12-05,Müller,1234.50\n\uFEFFamount,at,reference\n-10.7,2025-12-24,007\n-10.7,2025-12-24,007', NULL),
    ('spaces and symbols', E'at|reference|amount\n 5 Dec 2025 |\u00a0Müller |€ 1\u202f234,50\n"Dec 24, 2025"| "007" |−10,70 EUR\n24-DEC-25|="007"|10,70 DR', NULL),
    ('tabs after quotes', E'at,reference,amount\n2025-12-05,Müller,"1,234.50"\t\n2025-12-24,"007"\t,-10.7\n2025-12-24,007,-10.7', NULL),
    ('stray quotes', E'at,note,reference,amount,\n20251205,5" disk,Müller,1234.50,\n2025-12-24,"two\nlines",007,-10.7,\n2025-12-24,"3" "disk",007,-10.7,', NULL),
    ('names', E'Tag;Soll;Haben;Zweck\n5.12.2025;;1''234.50;Müller\n24.12.2025;10.70;;007\n24.12.2025;10.70;0.00;007\n;21.40;1234.50;',
        '{"at": "tag", "debit": "SOLL", "credit": "Haben", "reference": "Zweck"}'),
    ('dashes', E'date,reference,debit,credit\n2025-12-05,Müller,-,1234.50\n2025-12-24,007,10.7\n2025-12-24,007,10.7 DR,', NULL),
    ('positions', E'Statement\n05.12.2025;x;1234,5;Müller\n24.12.2025;x;-10,7;007\n24.12.2025;x;-10,7;007', '{"at": 1, "amount": 3, "reference": 4}'),
    ('direction', E'on,id,sum,way\n2025-12-05,Müller,1234.50,C\n2025-12-24,007,10.7,Debit\n2025-12-24,007,10.7,S',
        '{"at": "on", "reference": "id", "amount": "sum", "direction": "way"}')
) AS files (name, content, columns);
SELECT lines(file(convert_from(:'clean', 'UTF8'), 'WIN1252'), NULL, 'WIN1252') = lines(:'clean');
SELECT at, reference, amount FROM idem.read_statement(
    file(E'日付,摘要,金額\r\n2026年3月1日,ソフト表,"▲1,234,567円"\r\n２０２６／０３／０２,ﾌﾘｺﾐ　Ａ,"\\1,250"\r\n合計,,0', 'SJIS'),
    '{"at": "日付", "reference": "摘要", "amount": "金額"}', 'SJIS', debit_sign => '-');

-- Every column, and a file with no lines.
SELECT at, reference, amount, currency, fee, batch, detail FROM idem.read_statement(
    file(E'at,reference,amount,currency,fee,batch,detail\n2026-03-01,a "b",1,eur,0.30,po,"x, ""y"""\n2026-03-01,,0,,,,'));
SELECT count(*) FROM idem.read_statement('at,reference,amount');

-- Dates and times.  Neither DateStyle nor the time zone changes an id.
SELECT written, at FROM unnest(ARRAY[
    '2026-03-01 09:15', '2026-03-01T09:15:02.1234567Z', '2026-03-01 09:15:02 +0530', '2026-03-01T09:15:02-08', '9/24/2018 12:05 AM',
    '9/24/18 1:05:00 pm', '2026.03.01.', '1. 3. 2026 24:00', '31.12.99', 'Sun, 1 Mar 2026 09:15:02 GMT', '03/03/2026', '29.02.2024']) written,
    idem.read_statement(file(E'at;reference;amount\n' || written || ';r;1'));
SELECT at FROM idem.read_statement(file(E'at,reference,amount\n2026-03-01,r,1\n2026-07-01 12:00,r,1\n2026-07-01 12:00Z,r,1'), time_zone => 'Europe/Berlin');
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'ISO, YMD';
SELECT id, at FROM idem.read_statement(file(E'at,reference,amount\n05.12.25,Müller,1234.50'), date_order => 'DMY');
SET TimeZone = 'UTC';

-- A format is settled by any of its values, or by an argument.
SELECT at, amount FROM idem.read_statement(file(E'at;reference;amount\n03/04/2026;a;1,250\n13/04/2026;b;2,5'));
SELECT at, amount FROM idem.read_statement(file(E'at;reference;amount\n03/04/2026;a;1,250\n03/14/2026;b;12,34,567'));
SELECT at, amount FROM idem.read_statement(file(E'at;reference;amount\n26/03/04;a;1.250'), date_order => 'ymd', decimal_mark => ',');
SELECT amount FROM idem.read_statement(file(E'at,reference,debit,credit\n2026-03-01,a,5,\n2026-03-01,b,-5,'), debit_sign => '+');
SELECT lines(file(E'at;reference;amount\n03/03/2026;a;1\n03/04/2026;a;1'));
SELECT lines(file(E'at;reference;amount\n26/03/04;a;1'));
SELECT lines(file(E'at;reference;amount\n2026-03-01;a;7\n2026-03-01;a;1,250'));
SELECT lines(file(E'at;reference;amount\n13/04/2026;a;1\n04/13/2026;a;1'));
SELECT lines(file(E'at;reference;amount\n2026-03-01;a;1.50\n2026-03-01;a;1,50'));
SELECT lines(file(E'at,reference,debit,credit\n2026-03-01,a,5,\n2026-03-01,b,-5,'));
SELECT * FROM idem.read_statement(file(E'at;reference;amount\n13/04/2026;a;1'), date_order => 'MDY');

-- A row that might be a payment is never skipped.  Each of these is line 5.
CREATE FUNCTION refusal(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT FROM idem.read_statement(' || call || ')';
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END
$$;
SELECT left(line, 40), refusal(format('file(%L)', E'at,reference,amount\n\n2026-03-01,"a\nb",5.00\n' || line || E'\n2026-03-02,"c",1.00'))
FROM unnest(ARRAY[
    ',pay,5.00', 'Pending,pay,5.00', ',Total Energies,5.00', 'Pending,TOTAL,5.00',
    '2026-03-01,pay,', '2026-03-01,pay', '2026-02-30,pay,5.00', '2026-02-30,pay,',
    '2026-03-01 25:00,pay,5.00', '2026-03-01 10:00 CST,pay,5.00', '46082,pay,5.00', '03.25.2026,pay,5.00', '1 März 2026,pay,5.00 S', ',pay,1.2.3',
    '2026-03-01,pay,NaN', '2026-03-01,pay,1E+3', '2026-03-01,pay,5k', '2026-03-01,pay,--5', '2026-03-01,pay,(-5)', '2026-03-01,pay,"1,23.4"',
    '2026-03-01,pay,1,234.50', '2026-03-01;pay;5.00', 'x,2026-03-01,pay,5.00', '2026-03-01,"pay,5.00', '2026-03-01,' || repeat('x', 1100000) || ',5']) line;
SELECT refusal(format('file(%L)', content)) FROM unnest(ARRAY[
    E'at,reference,amount\n2026-03-01,a,5.00\n,pay-2,5.00',
    E'at,reference,amount\n2026-03-01,a,5.00\n2026-03-01,b,5.00\n,,9.00',
    E'2026-03-01,a,5.00\nat,reference,amount',
    E'at,reference,amount,note\n2026-03-01,a,5,\n2026-03-01,b,10,50,',
    E'at,reference,amount,amount\n2026-03-01,a,5,6',
    E'at,reference,amount\n2026-03-01,a,"5']) content;

-- Nor is one whose amount looks a little like a date or like text, or whose payee is called Total.
SELECT line, refusal(format('file(%L)', E'at;reference;amount\n2026-03-01;a;5\n' || line || E'\n2026-03-02;c;1'))
FROM unnest(ARRAY[';rent;1.250,00', 'Pending;rent;1,250.00', ';rent;1 250,00', ';car;12 345 678', ';car;20000000', ';pay;5,00 S',
                  ';pay;Rs 5.00', '2026-02-30;TOTAL;45', '2026-03-01 10:00 CST;Total;45']) line;
SELECT count(*) FROM idem.read_statement(file(E'at;reference;amount\n2026-03-01;a;5\nPrinted;;on 01.03.2026\nNote;;Interest is 1.5%'));

-- A delimiter in a reference must not put a piece of it in place of the amount.  Rows may still end unevenly.
SELECT refusal(format('file(%L)', content)) FROM unnest(ARRAY[
    E'at;reference;amount;\n01.03.2026;a;-5,00;\n01.03.2026;Rg 12;13;-10,00;',
    E'at|reference|amount|note\n01.03.2026|Rg 12|13|-10,00|\n01.03.2026|a|-5,00|',
    E'at;reference;debit;credit;note\n01.03.2026;a;5,00;;\n01.03.2026;Rg 12;13;10,00;;',
    E'at;reference;debit;credit\n01.03.2026;a;5,00;\n01.03.2026;b;;10,00;']) content;

-- A card's statement writes its charges with no sign.
SELECT file(E'at,reference,amount\n2026-03-01,shop,12.00\n2026-03-02,refund,5.00 CR') AS card \gset
SELECT lines(:'card');
SELECT sign, string_agg(amount::text, ' ') FROM unnest('{+, -}'::text[]) sign, idem.read_statement(:'card', debit_sign => sign)
GROUP BY 1 ORDER BY sign COLLATE "C";
SELECT string_agg(amount::text, ' ') FROM idem.read_statement(:'card' || file(E'\n2026-03-03,back,-1\n2026-03-03,fee,2 DR'), debit_sign => '+');

-- Balances must add up.
SELECT file(E'at,reference,amount\nOpening balance,,10.00\n2026-03-01,a,5.00\nClosing balance,,16.00') AS short \gset
SELECT lines(:'short');
SELECT count(*) FROM idem.read_statement(:'short', check_balances => false);
SELECT name, (SELECT sum(amount) FROM idem.read_statement(file(format(content, 15)))), refusal(format('file(%L)', format(content, 16))) FROM (VALUES
    ('opening with a date', E'at,reference,amount\n2026-03-01,Opening balance,10\n2026-03-02,a,5\n,Closing balance,%s'),
    ('closing with a date', E'at,reference,amount\n,Opening balance,10\n2026-03-02,a,5\n2026-03-31,Closing balance,%s'),
    ('debit and credit', E'at,reference,debit,credit\nOpening balance,,10,\n2026-03-02,a,,25\nClosing balance,,,%s'),
    ('two statements', E'at,reference,amount\nOpening balance,,7\n2026-03-02,a,3\nClosing balance,,10\n'
        'Opening balance,,10\n2026-04-02,a,5\nClosing balance,,%s\nOpening balance,,7\nClosing balance,,15'),
    ('newest first', E'at,reference,amount\nClosing balance,,%s\n2026-04-02,a,5\nOpening balance,,10\n'
        'Closing balance,,10\n2026-03-02,a,3\nOpening balance,,7')
) AS files (name, content);

-- With nothing to check it by, a dated balance might be a payment.
SELECT refusal(format('file(%L)', content)) FROM unnest(ARRAY[
    E'at,reference,amount\n2026-03-01,Opening balance,10\n2026-03-02,a,5',
    E'at,reference,amount\n2026-03-02,a,5\n2026-03-31,Closing balance,15']) content;

-- A file loaded twice, and two that overlap, put each line into a ledger once.  Equal payments stay apart.
CREATE TABLE bank (id text PRIMARY KEY, at timestamptz, reference text, amount numeric, currency text, fee numeric, batch text, detail text);
SELECT idem.add_ledger('bank', '{id}');
INSERT INTO bank
SELECT s.* FROM unnest(ARRAY[:'clean', :'clean',
                             file(E'at;reference;amount\n25.12.2025;007;-10,70\n24.12.2025;007;-10,70\n24.12.2025;007;-10,70')]) f, idem.read_statement(f) s
ON CONFLICT DO NOTHING;
SELECT at, amount FROM bank ORDER BY at;

-- Other files, and bad arguments.
SELECT lines('');
SELECT lines(file(E'Title\nDatum;Betrag;Zweck\n01.03.2026;1;a'), '{"at": "Datum", "amount": "Umsatz"}');
SELECT lines(file(convert_from(:'clean', 'UTF8'), 'WIN1252'));
SELECT lines('\xfffe61007400');
SELECT lines('\x81', NULL, 'WIN1252');
SELECT call, refusal(call) FROM unnest(ARRAY[
    $$'/etc/passwd'$$, $$'a,b', '{"at": 1, "amount": 2}'$$, $$'\xefbbbf61', NULL, 'SJIS'$$, 'NULL', $$'', NULL, NULL$$, $$'', NULL, 'UTF16'$$,
    $$'', '[]'$$, $$'', '{"at": 1}'$$, $$'', '{"amount": 1}'$$, $$'', '{"at": 0, "amount": 1}'$$, $$'', '{"at": 1.5, "amount": 1}'$$,
    $$'', '{"at": 1, "amout": 2}'$$, $$'', '{"at": 1, "debit": 2}'$$, $$'', '{"at": " ", "amount": 2}'$$,
    $$'', date_order => 'DYM'$$, $$'', decimal_mark => ';'$$, $$'', debit_sign => 'D'$$, $$'', time_zone => '+01'$$,
    $$'', time_zone => '../../etc/passwd'$$, $$'', check_balances => NULL$$, $$file(repeat(repeat('x', 1024), 102401))$$]) call;
