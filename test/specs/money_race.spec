# Two calls at once.  Account a has 100 to spend and 50 on hold, and has paid 30 to b.

setup
{
	SELECT count(idem.open_account('m', name, 'EUR', CASE WHEN name <> 'bank' THEN 0 END))
	FROM unnest(ARRAY['bank', 'a', 'b', 'c', 'd']) AS name;
	SELECT idem.transfer('m', 'fund a', 'bank', 'a', 180), idem.transfer('m', 'fund c', 'bank', 'c', 100);
	SELECT idem.transfer('m', 'paid', 'a', 'b', 30);
	SELECT outcome FROM idem.hold('m', 'held', 'a', 'b', 50, NULL);
}
teardown
{
	DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM idem.verify()); END $$;
	SET LOCAL idem.allow_drop = on;
	TRUNCATE idem.account_store, idem.posting_store, idem.hold_store, idem.refund_store;
}

session first
setup { BEGIN; }
step debit { SELECT outcome, from_balance FROM idem.transfer('m', 'k', 'a', 'b', 80); }
step hold { SELECT outcome FROM idem.hold('m', 'k', 'a', 'b', 80, '1 hour'); }
step capture { SELECT outcome, from_balance FROM idem.capture('m', 'k', 'held', 40); }
step refund { SELECT outcome, from_balance FROM idem.refund('m', 'k', 'paid', 20); }
step swap_hold { SELECT idem.release_hold('m', 'held'), (idem.hold('m', 'k', 'a', 'b', 50, NULL)).outcome; }
step open { SELECT idem.open_account('m', 'new', 'EUR'); }
step lock_a { SELECT idem.lock_accounts('m', ARRAY['a']); }
step pause { SELECT FROM pg_sleep(0.3); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
step begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM idem.holds; }
step same_debit { SELECT outcome, from_balance FROM idem.transfer('m', 'k', 'a', 'b', 80); }
step other_debit { SELECT outcome, from_balance FROM idem.transfer('m', 'k2', 'a', 'b', 80, must_succeed => false); }
step same_key { SELECT outcome, from_balance FROM idem.transfer('m', 'k', 'c', 'd', 80); }
step same_key_hold { SELECT outcome, expires_at > statement_timestamp() + '60.25 s' AS whole_ttl FROM idem.hold('m', 'k', 'c', 'd', 80, '1 minute'); }
step opposite { SELECT outcome, from_balance FROM idem.transfer('m', 'k2', 'b', 'a', 100); }
step same_hold { SELECT outcome FROM idem.hold('m', 'k', 'a', 'b', 80, '1 hour'); }
step same_capture { SELECT outcome, from_balance FROM idem.capture('m', 'k', 'held', 40); }
step other_capture { SELECT outcome, from_balance FROM idem.capture('m', 'k2', 'held', 10); }
step release { SELECT idem.release_hold('m', 'held'); }
step same_refund { SELECT outcome, from_balance FROM idem.refund('m', 'k', 'paid', 20); }
step other_refund { SELECT outcome, from_balance FROM idem.refund('m', 'k2', 'paid', 20); }
step refund_rest { SELECT outcome, from_balance FROM idem.refund('m', 'k2', 'paid'); }
step same_open { SELECT idem.open_account('m', 'new', 'EUR'); }
step other_open { SELECT idem.open_account('m', 'new', 'USD'); }
step hold_briefly { SELECT outcome FROM idem.hold('m', 'brief', 'a', 'b', 1, '0.25 s'); }
step capture_brief { SELECT outcome FROM idem.capture('m', 'k2', 'brief'); }
step lock_b_a { BEGIN; SELECT idem.lock_accounts('m', ARRAY['b', 'a']); }
step end { COMMIT; }

# Funds cover one debit.  A duplicate is a replay all the same.
permutation debit other_debit commit
permutation debit other_debit rollback
permutation debit same_debit commit
permutation debit same_debit rollback
permutation hold other_debit commit
permutation hold same_hold commit

# One key on different accounts.
permutation debit same_key commit
permutation debit same_key rollback
permutation debit same_key_hold pause rollback

# Whoever waits for a has not taken b.
permutation lock_a opposite debit commit
permutation lock_a lock_b_a debit commit end

permutation capture same_capture commit
permutation capture other_capture commit
permutation capture release commit
permutation swap_hold other_capture commit
permutation hold_briefly lock_a capture_brief pause commit
permutation refund same_refund commit
permutation refund other_refund commit
permutation refund refund_rest commit
permutation open same_open commit
permutation open other_open commit

# An old snapshot gets 40001, never an answer from the past.
permutation begin_rr debit same_debit commit end
permutation begin_rr debit commit same_debit end
permutation begin_rr debit other_debit commit end
permutation begin_rr debit same_key commit end
permutation begin_rr debit same_debit rollback end
permutation begin_rr swap_hold commit other_debit end
permutation begin_rr open commit same_open end
