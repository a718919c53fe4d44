-- read_statement on camt.053 and MT940, and on seeded random damage to a file of each format.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE TABLE files (format text, content text);
CREATE FUNCTION file(format text, old text = '', new text = '') RETURNS bytea LANGUAGE sql AS
    $$SELECT convert_to(replace(content, old, new), 'UTF8') FROM files WHERE format = $1$$;
CREATE FUNCTION read_accounts(file bytea, encoding name = 'UTF8', check_balances boolean = true)
RETURNS TABLE (id text, at timestamptz, reference text, amount numeric, currency text, fee numeric,
               batch text, detail text) LANGUAGE sql AS $$
    SELECT * FROM idem.read_statement(
        $1, CASE WHEN position(':25:' IN $1) + position('Stmt' IN $1) > 0 AND substr($1, 1, 3) NOT IN ('at,', 'on,')
                 THEN '{"include": {"account": "*"}}'::jsonb END,
        $2, debit_sign => '-', check_balances => $3)
$$;
CREATE FUNCTION lines(file bytea, encoding name = 'UTF8') RETURNS text LANGUAGE sql AS
    $$SELECT string_agg(s::text, E'\n') FROM read_accounts($1, $2) s$$;

INSERT INTO files VALUES ('camt', $$<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt>
<Stmt><Acct><Id><IBAN>DE01</IBAN></Id></Acct>
  <Bal><Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">100.00</Amt><CdtDbtInd>CRDT</CdtDbtInd></Bal>
  <Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">35.750</Amt><CdtDbtInd>DBIT</CdtDbtInd></Bal>
  <Bal><Tp><CdOrPrtry><Cd>CLAV</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">9</Amt><CdtDbtInd>CRDT</CdtDbtInd></Bal>
  <Ntry><Amt Ccy="EUR">1.250</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
    <BookgDt><DtTm>2026-03-01T09:15:00+01:00</DtTm></BookgDt><ValDt><Dt>2026-02-27</Dt></ValDt><AcctSvcrRef>B1</AcctSvcrRef>
    <NtryDtls><TxDtls><Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs><AmtDtls><InstdAmt><Amt Ccy="USD">2</Amt></InstdAmt></AmtDtls>
      <RmtInf><Ustrd>Müller &amp; Co</Ustrd><Strd><CdtrRefInf><Ref>RF18</Ref></CdtrRefInf></Strd></RmtInf></TxDtls></NtryDtls></Ntry>
  <Ntry><Amt Ccy="EUR">97.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts><BookgDt><Dt>2026-03-02</Dt></BookgDt>
    <NtryDtls><Btch><MsgId>M1</MsgId><PmtInfId>run-1</PmtInfId></Btch>
      <TxDtls><Refs><EndToEndId>pay-1</EndToEndId></Refs><Amt Ccy="USD">70</Amt><AmtDtls><TxAmt><Amt Ccy="EUR">60.00</Amt></TxAmt></AmtDtls></TxDtls>
      <TxDtls><Refs><EndToEndId>pay-2</EndToEndId></Refs><Amt Ccy="EUR">40.00</Amt><Chrgs><Rcrd><Amt Ccy="EUR">0.10</Amt></Rcrd><Rcrd><Amt Ccy="EUR">0.20</Amt></Rcrd></Chrgs></TxDtls>
      <TxDtls><Amt Ccy="EUR">3.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><RmtInf><Ustrd>back</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>
  <Ntry><Amt Ccy="EUR">40.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><BookgDt><Dt>2026-03-02</Dt></BookgDt>
    <NtryDtls><Btch><PmtInfId>run-2</PmtInfId></Btch></NtryDtls><AddtlNtryInf>two salaries</AddtlNtryInf></Ntry>
  <Ntry><Amt Ccy="EUR">5.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>PDNG</Sts></Ntry></Stmt>
<Stmt><Acct><Id><Othr><Id>2</Id></Othr></Id></Acct>
  <Ntry><Amt Ccy="CHF">7</Amt><CdtDbtInd>CRDT</CdtDbtInd><RvslInd>true</RvslInd><ValDt><Dt>2026-03-03+01:00</Dt></ValDt></Ntry></Stmt>
</BkToCstmrStmt></Document>$$), ('mt940', $${1:F01BANKDEFFXXXX}{2:O940}{4:
:20:ONE
:25:10020030/1234
:28C:1/1
:60F:C251230EUR100,
:61:2512310102DR1234,5NTRFNONREF//B1
:86:116?00ÜBERWEISUNG?20EREF+a-reference-that-is-lo?21nger?22KREF+run
-1?23SVWZ+at 13
:12:11?32Müller
:61:260102C20,00NTRFpay-2//B2
more details
:61:2602300228RC0,50NCHGNONREF
:61:2601021231RD1,NRTIEREF
:86:/EREF/2026/7/REMI/USTD//back/
:62M:D260228EUR1114,00
-}
:20:TWO
:25:NL01
:60M:C260301USD0,00
:61:260301D5,N044acct            A. Name
:61:260301D5,N044acct            A. Name
:62F:D260301USD10,
:86:about the statement
-$$), ('csv', E'Title\nDate;Reference;Debit;Credit;Fee;Currency\n"Mar 1, 2026 9:15:02.5 PM +01:00";"a ""b""\nc";(1 234,50 €);;0,3;eur\n'
    '13/03/2026;="007";;１0,7 CR;;\n2026年3月1日;x;-1.234.567;-;;\nOpening balance;;;1\nTotal;;1;2');

SELECT lines(file('camt'));
SELECT lines(file('mt940'));
SELECT at, amount FROM read_accounts(file('csv'));

-- Each of these is the same file.
SELECT name, lines(variant) = lines(file(format)) FROM (VALUES
    ('camt', 'another version', file('camt', '001.08', '001.02')),
    ('camt', 'no namespace', file('camt', ' xmlns=', ' x=')),
    ('camt', 'a prefix', convert_to(regexp_replace(convert_from(file('camt', 'xmlns', 'xmlns:c'), 'UTF8'), '<(/?)(\w)', '<\1c:\2', 'g'), 'UTF8')),
    ('camt', 'a byte order mark and a blank line', '\xefbbbf0d0a' || file('camt', E'\n', E'\r\n')),
    ('camt', 'an entry for information', file('camt', 'PDNG', 'INFO')),
    ('camt', 'a future entry', file('camt', 'PDNG', 'FUTR')),
    ('camt', 'PRCD', file('camt', 'OPBD', 'PRCD')),
    ('camt', 'the declared encoding is ignored', file('camt', 'UTF-8', 'UTF-7')),
    ('mt940', 'CR LF', file('mt940', E'\n', E'\r\n')),
    ('mt940', 'padded lines', file('mt940', E'\n', E'   \n')),
    ('mt940', 'blank lines', file('mt940', E'\n:6', E'\n\n:6'))
) AS variants (format, name, variant);
SELECT format, lines(convert(file(format), 'UTF8', 'LATIN1'), 'LATIN1') = lines(file(format)) FROM unnest('{camt, mt940}'::text[]) format;

-- The same payment on another account, or with another reference of the bank's, is another line.
SELECT format, count(*) FROM (VALUES ('camt', 'DE01'), ('camt', 'B1'), ('mt940', 'NL01'), ('mt940', 'B2')) AS changes (format, old),
       read_accounts(file(format, old, 'other')) s
WHERE s.id NOT IN (SELECT id FROM read_accounts(file(format))) GROUP BY format, old ORDER BY 1, 2;

-- A batch that stays one line goes by its PmtInfId, wherever the bank puts that.
SELECT s.reference, s.batch FROM unnest(ARRAY[
    '<Btch><NbOfTxs>2</NbOfTxs></Btch><TxDtls><Refs><PmtInfId>run-2</PmtInfId></Refs></TxDtls>',
    '<Btch><MsgId>M2</MsgId></Btch><TxDtls><Refs><PmtInfId>run-2</PmtInfId></Refs></TxDtls>',
    '<TxDtls><Refs><PmtInfId>run-2</PmtInfId></Refs></TxDtls><TxDtls><Refs><PmtInfId>run-2</PmtInfId></Refs></TxDtls>']) details,
    read_accounts(file('camt', '<Btch><PmtInfId>run-2</PmtInfId></Btch>', details)) s
WHERE detail = 'two salaries';

-- A file with several accounts is read for one of them.  Each statement has a period.
SELECT count(*) FROM idem.read_statement(file('camt'));
SELECT amount FROM idem.read_statement(file('camt'), '{"include": {"account": "2"}}');
SELECT p.* FROM unnest('{camt, mt940}'::text[]) AS format, idem.read_statement_periods(file(format)) AS p;
SELECT name, since::date, until::date FROM (VALUES
    ('balance dates', 'OPBD', ''),
    ('PRCD', 'PRCD', ''),
    ('FrToDt', 'OPBD', '<FrToDt><FrDtTm>2026-02-01T00:00:00</FrDtTm><ToDtTm>2026-03-31T23:59:59</ToDtTm></FrToDt>'),
    ('FrToDt to midnight', 'OPBD', '<FrToDt><FrDtTm>2026-02-01T00:00:00</FrDtTm><ToDtTm>2026-04-01T00:00:00</ToDtTm></FrToDt>')
) AS cases (name, opening_type, period),
idem.read_statement_periods(convert_to(replace(replace(replace(convert_from(file('camt', 'OPBD', opening_type), 'UTF8'),
    '100.00</Amt>', '100.00</Amt><Dt><Dt>2026-02-27</Dt></Dt>'),
    '35.750</Amt>', '35.750</Amt><Dt><Dt>2026-03-05</Dt></Dt>'),
    '</IBAN></Id></Acct>', '</IBAN></Id></Acct>' || period), 'UTF8'), '{"include": {"account": "DE01"}}');

-- The lines of a batch add up to its entry, and keep their ids.
SELECT name, s.amount, s.fee, s.detail, s.id IN (SELECT id FROM read_accounts(file('camt'))) AS same_id
FROM (VALUES ('deducted', '100.00</Amt><Chrgs><TtlChrgsAndTaxAmt Ccy="EUR">3.00</TtlChrgsAndTaxAmt></Chrgs>'),
             ('deducted per transaction', '97.30</Amt>')) AS cases (name, entry),
     read_accounts(file('camt', '97.00</Amt>', entry), check_balances => false) AS s
WHERE s.batch = 'run-1';
SELECT amount, fee FROM read_accounts(convert_to(replace(
    convert_from(file('camt', '97.00</Amt>', '97.00</Amt><Chrgs><Amt Ccy="EUR">3.00</Amt></Chrgs>'), 'UTF8'),
    'Rcrd', 'Other'), 'UTF8')) WHERE batch = 'run-1';

-- The counterparty and the return reason are in detail, and do not change the id.
SELECT s.detail, s.id IN (SELECT id FROM read_accounts(file('camt'))) AS same_id
FROM unnest(ARRAY['', '<RtrInf><Rsn><Cd>AC04</Cd></Rsn><AddtlInf>Account closed</AddtlInf></RtrInf>']) AS reason,
     read_accounts(file('camt', '<Ustrd>back</Ustrd></RmtInf>', '<Ustrd>back</Ustrd></RmtInf>'
         '<RltdPties><Dbtr><Nm>Payer</Nm></Dbtr><Cdtr><Pty><Nm>Payee</Nm></Pty></Cdtr></RltdPties>' || reason)) AS s
WHERE s.amount = 3;

-- A full subfield of :86: is joined to its continuation, but not to a keyword or a name.
SELECT s.detail FROM unnest('{?216-0042, ?21SVWZ+rent, ?32Payer}'::text[]) AS next_subfield,
     read_accounts(file('mt940', '/EREF/2026/7/REMI/USTD//back/', '166?20Thanks for invoices INV-202' || next_subfield)) AS s
WHERE s.amount = 1;

-- Sums must add up, unless the caller says otherwise.
SELECT lines(file('camt', '35.750', '35.76'));
SELECT lines(file('camt', '60.00', '61.00'));
SELECT lines(file('mt940', 'USD10,', 'USD15,'));
SELECT lines(substr(file('mt940'), 1, position(':62M:' IN file('mt940')) - 1));
SELECT count(*) FROM unnest(ARRAY[file('camt', '35.750', '35.76'), file('camt', '60.00', '61.00'), file('mt940', 'USD10,', 'USD15,')]) f,
       read_accounts(f, check_balances => false);

-- Nothing is skipped.
\set VERBOSITY terse
SELECT lines(file('camt', '2026-03-02', '2026-02-30'));
SELECT lines(file('camt', '97.00', '97,00'));
SELECT lines(file('camt', '<CdtDbtInd>DBIT</CdtDbtInd><BookgDt>', '<BookgDt>'));
SELECT lines(file('camt', 'BkToCstmrStmt', 'BkToCstmrAcctRpt'));
SELECT lines(file('mt940', '260102C', '261302C'));
SELECT lines(file('mt940', '260102C', '260102X'));
SELECT lines(file('mt940', 'C20,00', 'C'));
SELECT lines(file('mt940', ':60M:C260301USD0,00', ''));
SELECT lines(substr(file('mt940', E'\n', '@@'), position(':20:' IN file('mt940', E'\n', '@@'))));
SELECT lines(file('mt940') || E'\n:20:THREE :60F:C260302USD0, :61:260302D5,NTRFpay :62F:D260302USD5,'::bytea);
SELECT count(*) FROM read_accounts(file('mt940', 'USTD//back', ':61:260301D5,'));

-- No entity is expanded, and no file is read.
SELECT lines(file('camt', '<Document', '<!DOCTYPE d [<!ENTITY e "expanded">]><Document'));
SELECT lines(file('camt', '<Document', '<!-- --> <!DOCTYPE d [<!ENTITY e SYSTEM "PG_VERSION">]><Document'));
SELECT detail FROM read_accounts(
    file('camt', 'two salaries', '<i:include xmlns:i="http://www.w3.org/2001/XInclude" href="PG_VERSION" parse="text"/>')) WHERE batch = 'run-2';
\set VERBOSITY sqlstate
SELECT lines(file('camt', '&amp;', '&e;'));
SELECT lines(file('camt', '<Document', '<?xml version="1.0" encoding="UTF-7"?>+ADw-!DOCTYPE d+AD4-<Document'));
SELECT lines(substr(file('camt'), 1, 900));

-- A payer's message in a CSV cell cannot pose as MT940.
SELECT amount FROM read_accounts('at,reference,amount\0122026-03-01,"\012' || file('mt940') || '",1');
SELECT amount FROM read_accounts('on,why,sum\0122026-03-01,"\012' || file('mt940') || '",1');

-- A damaged file gives lines or a data error.  The digest is the random generator, since random() differs between versions.
CREATE FUNCTION pick(n int, VARIADIC seed int[]) RETURNS int LANGUAGE sql AS
    $$SELECT ('x' || left(md5(seed::text), 7))::bit(28)::int % n$$;
CREATE FUNCTION survives(content text, seed int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    inserts text[] := ARRAY['', '', '"', E'\n', ',', ';', '.', ':', '-', '/', ' ', '0', '9', '99999999999', '?2', 'é', '１', E'\\.', '('];
BEGIN
    FOR i IN 0 .. seed % 4 LOOP
        content := overlay(content
                           PLACING CASE pick(4, seed, i, 1) WHEN 0 THEN substr(content, pick(length(content) + 1, seed, i, 2), pick(40, seed, i, 3))
                                                            ELSE inserts[1 + pick(cardinality(inserts), seed, i, 2)] END
                           FROM 1 + pick(length(content) + 1, seed, i, 4) FOR (ARRAY[0, 0, 1, 1, 1, 2, 9, 9999])[1 + pick(8, seed, i, 5)]);
    END LOOP;
    PERFORM FROM read_accounts(convert_to(content, 'UTF8'), check_balances => seed % 2 = 0);
    RETURN true;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END
$$;
SET client_min_messages = error;
SELECT format, count(*) FILTER (WHERE read) > 50 AS some_read, count(*) FILTER (WHERE NOT read) > 50 AS some_refused
FROM files, generate_series(1, 1500) seed, survives(content, seed) read GROUP BY 1 ORDER BY 1;
