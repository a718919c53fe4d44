-- A file of each format.  3.0 must give their lines the ids that 2.0 stored.
CREATE TABLE bank_files (file bytea);
INSERT INTO bank_files VALUES
    (E'id,date,reference,amount,balance,account\nt1,2020-01-02,,-4.50,95.50,X\nt2,2020-01-02,,-4.50,91,X'),
    (E':20:1\n:25:X\n:60F:C200101EUR0,\n:61:200102C8,NTRFNONREF\n:86:166?00CREDIT?20Invoice?32Payer\n:62F:C200102EUR8,'),
    ('<Document><BkToCstmrStmt><Stmt><Ntry><Amt Ccy="EUR">8</Amt><CdtDbtInd>CRDT</CdtDbtInd>'
     '<BookgDt><Dt>2020-01-02</Dt></BookgDt><NtryDtls><TxDtls><RltdPties><Dbtr><Nm>Payer</Nm></Dbtr>'
     '</RltdPties></TxDtls></NtryDtls></Ntry></Stmt></BkToCstmrStmt></Document>');
CREATE VIEW parsed_lines AS SELECT s.* FROM bank_files, idem.read_statement(file) AS s;
CREATE TABLE stored_lines AS SELECT * FROM parsed_lines;

--> 4 | SELECT count(*) FROM parsed_lines JOIN stored_lines USING (id, at, amount)
--> 1 | SELECT count(*) FROM parsed_lines WHERE detail = 'Payer'
