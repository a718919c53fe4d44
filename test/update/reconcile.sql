INSERT INTO lines VALUES ('r', 10, '2020-01-02');
CREATE VIEW report AS SELECT * FROM idem.reconcile('lines', 'lines', '2020-01-01', '2020-02-01');

-- Booked two seconds late, across midnight.  A view that gives no grace gets the new default.
CREATE VIEW late_lines AS SELECT reference, amount, at - interval '2 seconds' AS at FROM lines;
CREATE VIEW report_late AS SELECT * FROM idem.reconcile('late_lines', 'lines', '2020-01-01', '2020-01-02');
CREATE VIEW report_strict AS SELECT * FROM idem.reconcile('late_lines', 'lines', '2020-01-01', '2020-01-02', grace => '1 second');

--> matched | SELECT outcome FROM report
--> matched | SELECT outcome FROM report_late
--> date_mismatch | SELECT outcome FROM report_strict
