--
-- Version columns
--

CREATE OR REPLACE FUNCTION idem._version_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_version_guard';

CREATE OR REPLACE FUNCTION idem.add_version(tbl regclass, col name, style text = 'increment') RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_version';
COMMENT ON FUNCTION idem.add_version IS 'make a version column catch lost updates';

CREATE OR REPLACE FUNCTION idem.remove_version(tbl regclass) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_version';
COMMENT ON FUNCTION idem.remove_version IS 'stop checking and bumping the version of a table';
