--
-- The tables of money
--

-- An account's row lock guards its postings and holds too; account.c has the rules.
-- A busy account's balance and entries leave out what its stripes hold.
CREATE TABLE idem.account_store (
    book        text COLLATE "C",
    account     text COLLATE "C",
    currency    varchar COLLATE "C" NOT NULL,   -- not text, so that the library of 1.0 refuses this table
    min_balance bigint,
    balance     bigint NOT NULL,
    held        bigint NOT NULL,        -- by holds in state 'open', expired or not
    next_expiry timestamptz NOT NULL,   -- none of those expires earlier
    entries     bigint NOT NULL,
    changed_at  timestamptz NOT NULL,   -- grows with every change, whatever the clock does
    max_balance bigint,
    incoming    bigint,                 -- under a ceiling, no less than the live holds for it
    busy_since  timestamptz,
    page_offset bigint,                 -- its last entry's position less entries; NULL if it was never busy
    state       text COLLATE "C" NOT NULL DEFAULT 'open',
    metadata    jsonb,
    PRIMARY KEY (book, account)
) WITH (fillfactor = 80);
SELECT pg_catalog.pg_extension_config_dump('idem.account_store', '');

-- Most of each page is left free for these rows' next versions.
CREATE TABLE idem.stripe_store (
    book       text COLLATE "C",
    account    text COLLATE "C",
    stripe     int,
    balance    bigint NOT NULL,
    entries    bigint NOT NULL,
    position   bigint NOT NULL,         -- of its last entry in the account's statement
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (book, account, stripe)
) WITH (fillfactor = 10);
SELECT pg_catalog.pg_extension_config_dump('idem.stripe_store', '');

-- Each call of alter_account(), and the terms until then.  New metadata is in the key's posting.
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
CREATE INDEX account_change_store_time ON idem.account_change_store (book, account, changed_at);
SELECT pg_catalog.pg_extension_config_dump('idem.account_change_store', '');

-- One row is both entries of a leg, and never changes.  A call or a leg that moves no
-- money has a row here too, without pages, so that one index keeps all the keys of a book.
CREATE TABLE idem.posting_store (
    book         text COLLATE "C",
    key          text COLLATE "C",
    leg          smallint,
    legs         smallint NOT NULL,
    kind         "char" NOT NULL,       -- PostingKind in posting.h
    from_account text COLLATE "C" NOT NULL,
    to_account   text COLLATE "C" NOT NULL,
    from_page    int,
    to_page      int,
    amount       bigint NOT NULL,       -- for adjust_hold(), the difference that it made
    from_balance bigint,                -- NULL while that account is busy
    to_balance   bigint,
    posted_at    timestamptz NOT NULL,  -- later than any earlier posting of either account

    -- The rest of the call, in its first leg, to tell a repeat from a mismatch.
    ttl          bigint,                -- microseconds
    asked        bigint,                -- the amount argument, where that is not the leg's amount
    origin       text COLLATE "C",      -- its hold_key or transfer_key, in every leg
    metadata     jsonb,
    effective_at timestamptz,           -- if the call gave it, in every leg
    expires_at   timestamptz,           -- the answer of adjust_hold()
    overdraw     boolean,               -- true or NULL, in every leg
    partial      boolean,               -- a capture that is not final, or a refund with amounts
    PRIMARY KEY (key, book, leg)
);

-- A page is ENTRIES_PER_PAGE entries of an account.  B-tree stores equal keys once, so these
-- take a fifth of the room that indexes ending in posted_at would.
CREATE INDEX posting_store_from ON idem.posting_store (book, from_account, from_page);
CREATE INDEX posting_store_to ON idem.posting_store (book, to_account, to_page);
CREATE INDEX posting_store_time ON idem.posting_store (posted_at);

-- Any other posting takes effect in the order of its pages.
CREATE INDEX posting_store_from_date ON idem.posting_store (book, from_account, effective_at)
WHERE effective_at IS NOT NULL;
CREATE INDEX posting_store_to_date ON idem.posting_store (book, to_account, effective_at)
WHERE effective_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('idem.posting_store', '');

CREATE TABLE idem.hold_store (
    book         text COLLATE "C",
    key          text COLLATE "C",
    account      text COLLATE "C" NOT NULL,
    state        text COLLATE "C" NOT NULL, -- open, captured, released, expired
    amount       bigint NOT NULL,           -- what it holds, or held just before it ended
    expires_at   timestamptz,
    first_expiry timestamptz,               -- if adjust_hold() has changed that
    payee        text COLLATE "C",          -- NULL in a row of 1.0
    PRIMARY KEY (book, key)
);
CREATE INDEX hold_store_open ON idem.hold_store (book, account, expires_at) WHERE state = 'open';
CREATE INDEX hold_store_incoming ON idem.hold_store (payee, book, expires_at) WHERE state = 'open';
SELECT pg_catalog.pg_extension_config_dump('idem.hold_store', '');

-- How much of a key has been refunded.  If by_leg is NULL, any further legs have gone back whole.
CREATE TABLE idem.refund_store (
    book     text COLLATE "C",
    key      text COLLATE "C",
    refunded bigint NOT NULL,           -- of the first leg
    by_leg   bigint[],
    PRIMARY KEY (book, key)
);
SELECT pg_catalog.pg_extension_config_dump('idem.refund_store', '');

-- The books that have closed a period.
CREATE TABLE idem.book_store (
    book         text COLLATE "C" PRIMARY KEY,
    closed_until timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('idem.book_store', '');

-- An account's balance at the end of each closed period in which it had entries.  The
-- pages are for finding entries that have no effective_at, without reading the others.
CREATE TABLE idem.period_store (
    book      text COLLATE "C",
    account   text COLLATE "C",
    until     timestamptz,
    balance   numeric NOT NULL,
    last_page int NOT NULL,             -- none of this period's is on a later page
    pages     int4multirange NOT NULL,  -- all that come after this period are on these
    PRIMARY KEY (book, account, until)
);
SELECT pg_catalog.pg_extension_config_dump('idem.period_store', '');
