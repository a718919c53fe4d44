# Every allowed order of calls in a transaction completes beside concurrent calls.
# "bank" and "fees" are busy, and "ann" and "zoe" sort before and after them.

setup
{
	SELECT count(idem.open_account('m', name, 'EUR', NULL, busy => name IN ('bank', 'fees')))
	FROM unnest(ARRAY['ann', 'bank', 'fees', 'zoe', 'zz']) AS name;
}
teardown
{
	DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM idem.verify()); END $$;
	SET LOCAL idem.testing = on;
	DO 'BEGIN PERFORM idem.reset(); END';
}

session first
setup { BEGIN; }
step alter_fees { SELECT idem.alter_account('m', 'a1', 'fees', jsonb_build_object('min_balance', -5)); }
step cap_zoe { SELECT idem.alter_account('m', 'a2', 'zoe', jsonb_build_object('max_balance', 50)); }
step make_zoe_busy { SELECT idem.alter_account('m', 'a3', 'zoe', jsonb_build_object('busy', true)); }
step close { SELECT idem.close_period('m', '2020-02-01'); }
step close_now { SELECT idem.close_period('m', clock_timestamp()); }
step step_clock_back { UPDATE idem.book_store SET closed_until = closed_until + interval '1 hour'; }
step lock_all { SELECT idem.lock_accounts('m', ARRAY['ann', 'zoe', 'zz']); }
step pay_ann { SELECT outcome FROM idem.transfer('m', 'k1', 'bank', 'ann', 1); }
step credit_fees { SELECT outcome FROM idem.transfer('m', 'k1', 'bank', 'fees', 1); }
step hold_for_fees { SELECT outcome FROM idem.hold('m', 'k1', 'ann', 'fees', 1, NULL); }
step pay_zoe { SELECT outcome FROM idem.transfer('m', 'k4', 'bank', 'zoe', 1); }
step insert_key_5 { SELECT outcome FROM idem.transfer('m', '5', 'bank', 'fees', 1); }
step credit_fees_in_january
{
	SELECT outcome FROM idem.transfer('m', 'old', 'bank', 'fees', 1, effective_at => '2020-01-01');
}
step fill_page { BEGIN; SELECT count(idem.transfer('m', 'p' || n, 'bank', 'fees', 1)) FROM generate_series(1, 49) AS n; }
step fees_balance { SELECT idem.balance_at('m', 'fees', 'infinity'); }
step refund { SELECT outcome FROM idem.refund('m', 'k1', 'p1'); }
step redact_key { SELECT erased FROM idem.redact('m', 'p1'); }
step savepoint { SAVEPOINT s; }
step rollback_to { ROLLBACK TO s; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
step begin { BEGIN; }
step ann_to_fees { SELECT outcome FROM idem.transfer('m', 'k2', 'ann', 'fees', 1); }
step bank_to_zoe { SELECT outcome FROM idem.transfer('m', 'k2', 'bank', 'zoe', 1); }
step hold_for_zoe { SELECT outcome FROM idem.hold('m', 'k2', 'zz', 'zoe', 1, NULL); }
step lock_ann_zoe { SELECT idem.lock_accounts('m', ARRAY['ann', 'zoe']); }
step post_in_open { SELECT outcome FROM idem.transfer('m', 'k2', 'ann', 'zoe', 1, effective_at => '2020-02-01'); }
step post_in_closed { SELECT outcome FROM idem.transfer('m', 'k2', 'ann', 'zoe', 1, effective_at => '2020-01-31'); }
step post_now
{
	SELECT posted_at > clock_timestamp() + interval '50 minutes' AS after_close
	FROM idem.transfer('m', 'k2', 'ann', 'zoe', 1);
}
step freeze_zoe { SELECT idem.alter_account('m', 'a4', 'zoe', jsonb_build_object('state', 'frozen')); }
step freeze_fees { SELECT idem.alter_account('m', 'a4', 'fees', jsonb_build_object('state', 'frozen')); }
step other_close { SELECT idem.close_period('m', '2020-03-01'); }
step huge_credit { SELECT outcome FROM idem.transfer('m', 'k2', 'ann', 'fees', 5000000000000000000); }
step too_close_to_overflow { SELECT outcome FROM idem.transfer('m', 'k2', 'ann', 'fees', 9223372036854775807); }
step batch_ascending
{
	SELECT bool_and(outcome IN ('new', 'replay'))
	FROM idem.transfer_all('m', ARRAY['1', '5', '9'], array_fill('bank'::text, ARRAY[3]),
	                       array_fill('fees'::text, ARRAY[3]), ARRAY[1, 1, 1]);
}
step add_metadata
{
	SELECT idem.alter_account('m', 'a5', 'ann', jsonb_build_object('metadata', 1)),
	       (idem.transfer('m', 'p1', 'ann', 'zoe', 1, '1')).outcome,
	       (idem.transfer('m', 'p2', 'zoe', 'ann', 1, '1')).outcome;
}
step redact_book { SELECT erased FROM idem.redact('m'); }
step redact_ann { SELECT unfinished FROM idem.redact('m', account => 'ann'); }
step second_savepoint { SAVEPOINT s; }
step second_rollback_to { ROLLBACK TO s; }
step end { COMMIT; }

session third
step lock_zoe { BEGIN; SELECT idem.lock_accounts('m', ARRAY['zoe']); }
step next_page { SELECT outcome FROM idem.transfer('m', 'k3', 'zoe', 'fees', 1); }
step redact_zoe { SELECT unfinished FROM idem.redact('m', account => 'zoe'); }
step unlock_zoe { COMMIT; }
step later_hold { SELECT outcome FROM idem.hold('m', 'k3', 'zz', 'fees', 1, NULL); }
step batch_descending
{
	SELECT bool_and(outcome IN ('new', 'replay'))
	FROM idem.transfer_all('m', ARRAY['9', '5', '1'], array_fill('bank'::text, ARRAY[3]),
	                       array_fill('fees'::text, ARRAY[3]), ARRAY[1, 1, 1]);
}

# A call that waits for alter_account on a busy account holds no account.
permutation alter_fees ann_to_fees lock_all pay_ann commit
permutation alter_fees other_close close commit

# alter_account on a locked ordinary account needs no further lock.
permutation lock_all hold_for_zoe cap_zoe commit

# If the account becomes busy meanwhile, alter_account switches to the exclusive book lock.
permutation make_zoe_busy begin freeze_zoe commit later_hold end

# A hold cannot overtake a waiting alter_account.
permutation hold_for_fees freeze_fees later_hold(freeze_fees) commit

# ROLLBACK TO SAVEPOINT wakes the waiters of alter_account.
permutation lock_zoe savepoint cap_zoe bank_to_zoe(cap_zoe) unlock_zoe rollback_to pay_zoe commit
permutation savepoint alter_fees ann_to_fees rollback_to pay_ann commit

# A transaction that holds an account never waits for close_period.
permutation close begin lock_ann_zoe post_in_open pay_ann end commit
permutation close begin lock_ann_zoe post_in_closed pay_ann end commit
permutation close post_in_closed pay_ann rollback

# close_period stops waiting for a transaction that releases the book lock, which can then wait for it.
permutation begin second_savepoint ann_to_fees close second_rollback_to post_in_closed rollback end
permutation begin second_savepoint ann_to_fees close second_rollback_to other_close commit end

# An uncommitted close excludes a posting from its period, although the clock is in it.
permutation close_now step_clock_back post_now rollback

# A close sees a busy account's second page, while entries on the first are still uncommitted.
permutation credit_fees_in_january other_close lock_zoe commit fill_page next_page unlock_zoe commit fees_balance

# Batches wait for their lowest conflicting key, and hold no higher one.  Either can restart first.
permutation insert_key_5 batch_ascending batch_descending(batch_ascending) commit

# redact locks accounts before postings, and postings in key order.
permutation add_metadata lock_all redact_book refund commit
permutation add_metadata redact_key redact_ann redact_zoe(redact_ann) rollback

# An amount that is too large for a stripe does not wait for the other stripes.
permutation credit_fees huge_credit commit
permutation credit_fees too_close_to_overflow commit
