--
-- Reconciliation
--

-- STABLE, so that both sides are read under one snapshot.
CREATE OR REPLACE FUNCTION idem.reconcile(
    ours regclass, theirs regclass, since timestamptz, until timestamptz, grace interval = '3 days',
    complete_until timestamptz = NULL,
    OUT outcome text, OUT reference text, OUT our_amount numeric, OUT their_amount numeric,
    OUT our_at timestamptz, OUT their_at timestamptz, OUT our_id text, OUT their_id text,
    OUT detail text)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_reconcile';
COMMENT ON FUNCTION idem.reconcile IS 'compare our records with a bank''s statement, line by line';

-- A function of its own, because a new argument of reconcile() would invalidate users' views.
CREATE OR REPLACE FUNCTION idem.reconcile_account(
    ours regclass, theirs regclass, since timestamptz, until timestamptz, grace interval = '3 days',
    complete_until timestamptz = NULL, periods regclass = NULL, matches regclass = NULL,
    OUT outcome text, OUT reference text, OUT our_amount numeric, OUT their_amount numeric,
    OUT our_at timestamptz, OUT their_at timestamptz, OUT our_id text, OUT their_id text,
    OUT detail text)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_reconcile_account';
COMMENT ON FUNCTION idem.reconcile_account IS
    'reconcile, with the periods of the statements and with manual matches';

-- STABLE, because a time without an offset is read in the session's time zone.
CREATE OR REPLACE FUNCTION idem.read_statement(
    file bytea, columns jsonb = NULL, encoding name = 'UTF8', date_order text = NULL, decimal_mark text = NULL,
    debit_sign text = NULL, time_zone text = NULL, check_balances boolean = true,
    OUT id text, OUT at timestamptz, OUT reference text, OUT amount numeric, OUT currency text,
    OUT fee numeric, OUT batch text, OUT detail text)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_read_statement';
COMMENT ON FUNCTION idem.read_statement IS 'the lines of a bank''s CSV, camt.053 or MT940 file';

CREATE OR REPLACE FUNCTION idem.read_statement_periods(
    file bytea, columns jsonb = NULL, encoding name = 'UTF8', date_order text = NULL,
    decimal_mark text = NULL, debit_sign text = NULL, time_zone text = NULL,
    check_balances boolean = true,
    OUT account text, OUT currency text, OUT since timestamptz, OUT until timestamptz,
    OUT opening_balance numeric, OUT closing_balance numeric)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_read_statement_periods';
COMMENT ON FUNCTION idem.read_statement_periods IS
    'the account, period and balances of each statement in a bank''s file';
