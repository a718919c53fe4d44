--
-- Accounts, transfers, holds and refunds
--

CREATE OR REPLACE FUNCTION idem._check_name(value text, name text) RETURNS boolean
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'idem_check_name';

CREATE OR REPLACE FUNCTION idem.open_account(
    book text, account text, currency text, min_balance bigint = 0,
    max_balance bigint = NULL, metadata jsonb = NULL, busy boolean = false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_open_account';
COMMENT ON FUNCTION idem.open_account IS 'open an account; false if it is open already';

CREATE OR REPLACE FUNCTION idem.alter_account(book text, key text, account text, changes jsonb)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_alter_account';
COMMENT ON FUNCTION idem.alter_account IS 'change an account''s limits, state, metadata or being busy; false for a repeat';

CREATE OR REPLACE FUNCTION idem.lock_accounts(book text, accounts text[])
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_lock_accounts';
COMMENT ON FUNCTION idem.lock_accounts IS
    'lock accounts in order, first thing in a transaction that posts several times';

CREATE OR REPLACE FUNCTION idem.transfer(
    book text, key text, from_account text, to_account text, amount bigint,
    metadata jsonb = NULL, must_succeed boolean = true, overdraw boolean = false, effective_at timestamptz = NULL,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_transfer';
COMMENT ON FUNCTION idem.transfer IS 'move money between two accounts, once for each key';

CREATE OR REPLACE FUNCTION idem.transfer_all(
    book text, keys text[], from_accounts text[], to_accounts text[], amounts bigint[],
    metadata jsonb[] = NULL, effective_at timestamptz[] = NULL, overdraw boolean = false,
    OUT key text, OUT outcome text, OUT detail text)
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'idem_transfer_all';
COMMENT ON FUNCTION idem.transfer_all IS 'make many transfers in order, each with its own key and outcome';

CREATE OR REPLACE FUNCTION idem.sweep(
    book text, key text, from_account text, to_account text, max_amount bigint = NULL,
    metadata jsonb = NULL, effective_at timestamptz = NULL,
    OUT outcome text, OUT amount bigint, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_sweep';
COMMENT ON FUNCTION idem.sweep IS 'move what is available, once for each key';

CREATE OR REPLACE FUNCTION idem.post(
    book text, key text, legs jsonb, metadata jsonb = NULL, must_succeed boolean = true,
    overdraw boolean = false, effective_at timestamptz = NULL,
    OUT outcome text, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_post';
COMMENT ON FUNCTION idem.post IS 'make several transfers under one key, all or none';

CREATE OR REPLACE FUNCTION idem.hold(
    book text, key text, from_account text, to_account text, amount bigint, ttl interval,
    metadata jsonb = NULL, must_succeed boolean = true,
    OUT outcome text, OUT expires_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_hold';
COMMENT ON FUNCTION idem.hold IS 'set money aside, to be captured or released later';

CREATE OR REPLACE FUNCTION idem.adjust_hold(
    book text, key text, hold_key text, amount bigint, ttl interval = NULL, must_succeed boolean = true,
    OUT outcome text, OUT expires_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_adjust_hold';
COMMENT ON FUNCTION idem.adjust_hold IS 'set what an open hold still holds, and for how long';

CREATE OR REPLACE FUNCTION idem.capture(
    book text, key text, hold_key text, amount bigint = NULL, metadata jsonb = NULL,
    final boolean = true, effective_at timestamptz = NULL,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_capture';
COMMENT ON FUNCTION idem.capture IS 'transfer all or part of a hold, and free the rest if it is final';

CREATE OR REPLACE FUNCTION idem.release_hold(book text, hold_key text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_release_hold';
COMMENT ON FUNCTION idem.release_hold IS 'free a hold; false if it has ended already';

CREATE OR REPLACE FUNCTION idem.refund(
    book text, key text, transfer_key text, amount bigint = NULL,
    metadata jsonb = NULL, must_succeed boolean = true,
    amounts bigint[] = NULL, overdraw boolean = false, effective_at timestamptz = NULL,
    OUT outcome text, OUT from_balance bigint, OUT to_balance bigint, OUT posted_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_refund';
COMMENT ON FUNCTION idem.refund IS 'send back all or part of a transfer, post, sweep or capture';
