--
-- Statistics
--

CREATE OR REPLACE FUNCTION idem._stats(OUT feature text, OUT outcome text, OUT calls bigint)
RETURNS SETOF record LANGUAGE c ROWS 50 AS 'MODULE_PATHNAME', 'idem_read_stats';
