--
-- The lost-update guard
--

CREATE OR REPLACE FUNCTION idem._lost_update_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lost_update_guard';

CREATE OR REPLACE FUNCTION idem.add_lost_update_guard(
    tbl regclass, columns name[] = NULL, action text = 'raise')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_lost_update_guard';
COMMENT ON FUNCTION idem.add_lost_update_guard IS
    'reject or log an UPDATE of a column that has changed since the transaction read it';

CREATE OR REPLACE FUNCTION idem.remove_lost_update_guard(tbl regclass) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_lost_update_guard';
COMMENT ON FUNCTION idem.remove_lost_update_guard IS 'remove the lost-update guard from a table';
