--
-- Statistics
--

CREATE OR REPLACE VIEW idem.stats AS
SELECT feature, outcome, calls, NULL::regclass AS tbl FROM idem._stats()
UNION ALL
SELECT feature, 'logged_' || condition, count, tbl FROM idem._logged_violations();
COMMENT ON VIEW idem.stats IS 'calls in this database by feature and outcome, since the server started';
