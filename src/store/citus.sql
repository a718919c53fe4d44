--
-- Detecting Citus
--

CREATE OR REPLACE FUNCTION idem._has_citus() RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_has_citus';

CREATE OR REPLACE FUNCTION idem._is_distributed(tbl regclass) RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_is_distributed';

CREATE OR REPLACE FUNCTION idem._awaits_distribution(tbl regclass) RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_awaits_distribution';
