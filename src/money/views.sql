--
-- Balances, entries, holds and the changes of accounts
--

-- The clock is read in a subquery so that it can bound the index scan.  Functions would be cheaper
-- to plan than the two sums, but a view's functions are checked against the caller's privileges.
-- They would have to be executable by PUBLIC, and would reveal amounts to any role.
CREATE OR REPLACE VIEW idem.balances AS
SELECT book, account, currency, balance, held, balance - held AS available, min_balance,
       max_balance, state, busy, metadata
FROM (SELECT a.book, a.account, a.currency::text, a.min_balance, a.max_balance, a.state, a.metadata,
             a.busy_since IS NOT NULL AS busy,
             CASE WHEN a.busy_since IS NULL THEN a.balance ELSE
             a.balance + (SELECT coalesce(sum(s.balance), 0)::bigint FROM idem.stripe_store s
                          WHERE s.book = a.book AND s.account = a.account) END AS balance,
             CASE WHEN a.next_expiry = 'infinity' THEN a.held ELSE
             a.held - (SELECT coalesce(sum(h.amount), 0)::bigint
                       FROM idem.hold_store h
                       WHERE h.book = a.book AND h.account = a.account AND h.state = 'open'
                         AND h.expires_at BETWEEN a.next_expiry AND (SELECT clock_timestamp())) END AS held
      FROM idem.account_store a) AS live;
COMMENT ON VIEW idem.balances IS 'each account''s balance, and how much of it live holds set aside';

-- Both sides of every leg.  An entry takes effect at either dated_at or undated_at, and the other
-- is NULL.  A WHERE inside the union would keep the planner from merging the two indexes.
CREATE OR REPLACE VIEW idem._entries AS
SELECT book, from_account AS account, from_page AS page, posted_at, key, leg, kind,
       to_account AS counterparty, -amount AS amount, from_balance AS balance, origin, metadata,
       effective_at AS dated_at, overdraw,
       CASE WHEN effective_at IS NULL THEN posted_at END AS undated_at
FROM idem.posting_store
UNION ALL
SELECT book, to_account, to_page, posted_at, key, leg, kind,
       from_account, amount, to_balance, origin, metadata,
       effective_at, overdraw,
       CASE WHEN effective_at IS NULL THEN posted_at END
FROM idem.posting_store;

CREATE OR REPLACE VIEW idem.entries AS
SELECT book, account, page, posted_at, key, leg::int,
       CASE kind WHEN 't' THEN 'transfer' WHEN 'p' THEN 'post' WHEN 's' THEN 'sweep'
                 WHEN 'c' THEN 'capture' WHEN 'r' THEN 'refund' END AS kind,
       counterparty, amount, balance,
       (SELECT a.currency::text FROM idem.account_store a
        WHERE a.book = e.book AND a.account = e.account) AS currency,
       origin,
       CASE WHEN leg = 1 THEN metadata
            ELSE (SELECT p.metadata FROM idem.posting_store p
                  WHERE p.book = e.book AND p.key = e.key AND p.leg = 1) END AS metadata,
       coalesce(dated_at, posted_at) AS effective_at, overdraw IS TRUE AS overdraw
FROM idem._entries e
WHERE page IS NOT NULL;
COMMENT ON VIEW idem.entries IS
    'each debit and credit with the balance after it; order an account''s by page, posted_at';

-- These views use subqueries instead of a join, which takes quadratic time if the statistics do
-- not know the book.
CREATE OR REPLACE VIEW idem.holds AS
SELECT h.book, h.key, h.account AS from_account,
       coalesce(h.payee, (SELECT p.to_account FROM idem.posting_store p
                          WHERE (p.key, p.book, p.leg) = (h.key, h.book, 1))) AS to_account,
       (SELECT p.amount FROM idem.posting_store p
        WHERE (p.key, p.book, p.leg) = (h.key, h.book, 1)) AS amount,
       CASE WHEN h.state = 'open' AND h.expires_at <= clock_timestamp() THEN 'expired'
            ELSE h.state END AS state,
       (SELECT p.posted_at FROM idem.posting_store p
        WHERE (p.key, p.book, p.leg) = (h.key, h.book, 1)) AS held_at,
       h.expires_at,
       (SELECT p.metadata FROM idem.posting_store p
        WHERE (p.key, p.book, p.leg) = (h.key, h.book, 1)) AS metadata,
       CASE WHEN h.state = 'open' AND (h.expires_at > clock_timestamp()) IS NOT FALSE THEN h.amount
            ELSE 0 END AS remaining
FROM idem.hold_store h;
COMMENT ON VIEW idem.holds IS 'every hold: open, captured, released or expired';

CREATE OR REPLACE VIEW idem.account_changes AS
SELECT c.book, c.account, c.key,
       CASE WHEN c.sets_metadata THEN c.changes || jsonb_build_object('metadata', (
                SELECT p.metadata FROM idem.posting_store p
                WHERE (p.key, p.book, p.leg) = (c.key, c.book, 1)))
            ELSE c.changes END AS changes,
       jsonb_build_object('min_balance', c.old_min_balance, 'max_balance', c.old_max_balance,
                          'state', c.old_state, 'busy', c.old_busy) AS previous,
       c.changed_at, c.changed_by
FROM idem.account_change_store c;
COMMENT ON VIEW idem.account_changes IS 'who changed which limits or state of an account, and when';
