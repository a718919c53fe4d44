-- The new type stops a statement that is still running with 1.0's library, which would not see
-- a freeze.  It needs no rewrite, after which a dump that had begun would find no accounts.
-- The views must let go of the column until they are replaced.
CREATE OR REPLACE VIEW idem.balances AS SELECT (NULL::idem.balances).*;
CREATE OR REPLACE VIEW idem.entries AS SELECT (NULL::idem.entries).*;
SELECT idem._on_this_node('ALTER TABLE idem.account_store ALTER currency TYPE varchar COLLATE "C"');

ALTER TABLE idem.account_store
    ADD COLUMN IF NOT EXISTS max_balance bigint,
    ADD COLUMN IF NOT EXISTS incoming bigint,
    ADD COLUMN IF NOT EXISTS busy_since timestamptz,
    ADD COLUMN IF NOT EXISTS page_offset bigint,
    ADD COLUMN IF NOT EXISTS state text COLLATE "C" NOT NULL DEFAULT 'open',
    ADD COLUMN IF NOT EXISTS metadata jsonb;

ALTER TABLE idem.posting_store
    ADD COLUMN IF NOT EXISTS effective_at timestamptz,
    ADD COLUMN IF NOT EXISTS expires_at timestamptz,
    ADD COLUMN IF NOT EXISTS overdraw boolean,
    ADD COLUMN IF NOT EXISTS partial boolean;

ALTER TABLE idem.hold_store
    ADD COLUMN IF NOT EXISTS first_expiry timestamptz,
    ADD COLUMN IF NOT EXISTS payee text COLLATE "C";

ALTER TABLE idem.refund_store ADD COLUMN IF NOT EXISTS by_leg bigint[];

CREATE TABLE idem.stripe_store (
    book       text COLLATE "C",
    account    text COLLATE "C",
    stripe     int,
    balance    bigint NOT NULL,
    entries    bigint NOT NULL,
    position   bigint NOT NULL,
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (book, account, stripe)
) WITH (fillfactor = 10);
SELECT pg_catalog.pg_extension_config_dump('idem.stripe_store', '');

CREATE TABLE idem.account_change_store (
    book            text COLLATE "C",
    key             text COLLATE "C",
    account         text COLLATE "C" NOT NULL,
    changed_at      timestamptz NOT NULL,
    changed_by      text COLLATE "C" NOT NULL,
    changes         jsonb NOT NULL,
    sets_metadata   boolean NOT NULL,
    old_min_balance bigint,
    old_max_balance bigint,
    old_state       text COLLATE "C" NOT NULL,
    old_busy        boolean NOT NULL,
    PRIMARY KEY (key, book)
);
SELECT pg_catalog.pg_extension_config_dump('idem.account_change_store', '');
CREATE INDEX IF NOT EXISTS account_change_store_time ON idem.account_change_store (book, account, changed_at);
CREATE INDEX IF NOT EXISTS posting_store_from_date ON idem.posting_store (book, from_account, effective_at)
WHERE effective_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS posting_store_to_date ON idem.posting_store (book, to_account, effective_at)
WHERE effective_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS hold_store_incoming ON idem.hold_store (payee, book, expires_at) WHERE state = 'open';

CREATE TABLE idem.book_store (
    book         text COLLATE "C" PRIMARY KEY,
    closed_until timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('idem.book_store', '');

CREATE TABLE idem.period_store (
    book      text COLLATE "C",
    account   text COLLATE "C",
    until     timestamptz,
    balance   numeric NOT NULL,
    last_page int NOT NULL,
    pages     int4multirange NOT NULL,
    PRIMARY KEY (book, account, until)
);
SELECT pg_catalog.pg_extension_config_dump('idem.period_store', '');
