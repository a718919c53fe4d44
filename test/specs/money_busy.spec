# Busy accounts, changes of terms, batches and closed periods, two or three calls at once.
# "bank" and "mint" are busy with no limits, and "fees" is busy with a floor and has 10.

setup
{
	SELECT count(idem.open_account('m', name, 'EUR', floor, ceiling, busy => busy))
	FROM (VALUES ('bank', NULL, NULL, true), ('mint', NULL, NULL, true), ('fees', 0, NULL, true), ('capped', 0, 100, true),
	             ('a', 0, NULL, false), ('b', 0, NULL, false), ('c', 0, NULL, false), ('z', NULL, NULL, false))
	     AS v (name, floor, ceiling, busy);
	SELECT count(idem.transfer('m', 'fund ' || name, 'bank', name, 10)) FROM unnest(ARRAY['fees', 'a', 'b']) AS name;
	SELECT outcome FROM idem.post('m', 'split', jsonb_build_array(
	    jsonb_build_object('from', 'bank', 'to', 'mint', 'amount', 10),
	    jsonb_build_object('from', 'mint', 'to', 'bank', 'amount', 4)));
}
teardown
{
	DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM idem.verify()); END $$;
	SET LOCAL idem.testing = on;
	DO 'BEGIN PERFORM idem.reset(); END';
}

session first
setup { BEGIN; }
step credit { SELECT outcome, from_balance, to_balance FROM idem.transfer('m', 'k', 'bank', 'fees', 50); }
step credit_from_z { SELECT outcome FROM idem.transfer('m', 'k', 'z', 'fees', 50); }
step debit { SELECT outcome FROM idem.transfer('m', 'k', 'fees', 'bank', 8); }
step debit_a { SELECT outcome FROM idem.transfer('m', 'k', 'a', 'bank', 8); }
step fill { SELECT outcome FROM idem.transfer('m', 'k', 'bank', 'capped', 60); }
step huge { SELECT outcome FROM idem.transfer('m', 'k', 'bank', 'mint', 5000000000000000000); }
step hold_for_c { SELECT outcome FROM idem.hold('m', 'k', 'a', 'c', 5, NULL); }
step refund { SELECT outcome FROM idem.refund('m', 'k', 'split', amounts => ARRAY[6, 0]); }
step sweep { SELECT outcome, amount FROM idem.sweep('m', 'k', 'fees', 'bank'); }
step freeze_a { SELECT idem.alter_account('m', 'f', 'a', jsonb_build_object('state', 'frozen')); }
step freeze_bank { SELECT idem.alter_account('m', 'f', 'bank', jsonb_build_object('state', 'frozen')); }
step close_c { SELECT idem.alter_account('m', 'f', 'c', jsonb_build_object('state', 'closed')); }
step sweep_b { SELECT amount FROM idem.sweep('m', 's', 'b', 'bank'); }
step close_b { SELECT idem.alter_account('m', 'f', 'b', jsonb_build_object('state', 'closed')); }
step cap_b { SELECT idem.alter_account('m', 'f', 'b', jsonb_build_object('max_balance', 4)); }
step make_a_busy { SELECT idem.alter_account('m', 'f', 'a', jsonb_build_object('busy', true)); }
step floor_bank { SELECT idem.alter_account('m', 'f', 'bank', jsonb_build_object('min_balance', -70)); }
step cap_b_at_12 { SELECT idem.alter_account('m', 'f', 'b', jsonb_build_object('max_balance', 12)); }
step lock_bank { SELECT idem.lock_accounts('m', ARRAY['bank', 'fees']); }
step backdate { SELECT outcome FROM idem.transfer('m', 'k', 'bank', 'a', 7, effective_at => '2020-01-15'); }
step close { SELECT idem.close_period('m', '2020-02-01'); }
step close_more { SELECT idem.close_period('m', '2020-03-01'); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
step begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM idem.holds; }
step same_credit { SELECT outcome FROM idem.transfer('m', 'k', 'bank', 'fees', 50); }
step other_credit { SELECT outcome FROM idem.transfer('m', 'k2', 'bank', 'fees', 1); }
step other_debit { SELECT outcome FROM idem.transfer('m', 'k2', 'fees', 'bank', 11, must_succeed => false); }
step debit_to_z { SELECT outcome FROM idem.transfer('m', 'k2', 'fees', 'z', 60, must_succeed => false); }
step small_debit { SELECT outcome FROM idem.transfer('m', 'k2', 'fees', 'bank', 8, must_succeed => false); }
step other_debit_a { SELECT outcome FROM idem.transfer('m', 'k2', 'a', 'b', 1); }
step other_fill { SELECT outcome FROM idem.transfer('m', 'k2', 'bank', 'capped', 60); }
step other_huge { SELECT outcome FROM idem.transfer('m', 'k2', 'bank', 'mint', 5000000000000000000); }
step other_hold { SELECT outcome FROM idem.hold('m', 'k2', 'a', 'c', 5, NULL); }
step hold_for_fees { SELECT outcome FROM idem.hold('m', 'k2', 'a', 'fees', 5, NULL); }
step hold_for_b { SELECT outcome FROM idem.hold('m', 'k2', 'a', 'b', 5, NULL); }
step other_pay_c { SELECT outcome FROM idem.transfer('m', 'k2', 'b', 'c', 5); }
step same_refund { SELECT outcome FROM idem.refund('m', 'k', 'split', amounts => ARRAY[6, 0]); }
step other_refund { SELECT outcome FROM idem.refund('m', 'k2', 'split', amounts => ARRAY[5, 1]); }
step refund_rest { SELECT outcome FROM idem.refund('m', 'k2', 'split'); }
step same_sweep { SELECT outcome, amount FROM idem.sweep('m', 'k', 'fees', 'bank'); }
step other_sweep { SELECT outcome, amount FROM idem.sweep('m', 'k2', 'fees', 'bank'); }
step same_freeze { SELECT idem.alter_account('m', 'f', 'a', jsonb_build_object('state', 'frozen')); }
step freeze_bank_too { SELECT idem.alter_account('m', 'f2', 'bank', jsonb_build_object('state', 'frozen')); }
step unbusy_fees { SELECT idem.alter_account('m', 'f2', 'fees', jsonb_build_object('busy', false)); }
step unbusy_a { SELECT idem.alter_account('m', 'f2', 'a', jsonb_build_object('busy', false)); }
step close_c_too { SELECT idem.alter_account('m', 'f2', 'c', jsonb_build_object('state', 'closed')); }
step cap_c { SELECT idem.alter_account('m', 'f2', 'c', jsonb_build_object('max_balance', 7)); }
step other_backdate { SELECT outcome FROM idem.transfer('m', 'k2', 'bank', 'a', 7, effective_at => '2020-01-15'); }
step other_close { SELECT idem.close_period('m', '2020-02-01'); }
step close_now { SELECT idem.close_period('m', clock_timestamp()); }
step batch
{
	SELECT outcome, count(*)
	FROM (SELECT array_agg(CASE n WHEN 2 THEN 'k' ELSE n::text END), array_fill('bank'::text, ARRAY[20]),
	             array_fill('fees'::text, ARRAY[20]), array_fill(50::bigint, ARRAY[20])
	      FROM generate_series(1, 20) AS n) AS v (keys, payers, payees, amounts),
	     idem.transfer_all('m', keys, payers, payees, amounts)
	GROUP BY outcome ORDER BY outcome;
}
step fees { SELECT balance, idem.balance_at('m', 'fees', 'infinity') FROM idem.balances WHERE account = 'fees'; }
step closed_balances { SELECT account, balance FROM idem.period_store WHERE account IN ('a', 'fees') ORDER BY account; }
step end { COMMIT; }

session third
step ordinary { SELECT outcome FROM idem.transfer('m', 'k3', 'mint', 'b', 1); }

# Neither direction waits, and an uncommitted credit cannot be spent.
permutation credit other_credit fees commit fees
permutation credit other_debit rollback fees
permutation credit commit other_debit fees
permutation debit other_credit commit fees
permutation lock_bank other_credit commit

# A debit counts a credit that it has waited for on another account.
permutation credit_from_z debit_to_z commit

# Duplicates wait, and so does whatever checks a limit.
permutation credit same_credit commit fees
permutation credit same_credit rollback fees
permutation debit small_debit commit
permutation fill other_fill commit
permutation sweep same_sweep commit
permutation sweep other_sweep commit
permutation huge other_huge commit

# Refunds share no account's lock here.
permutation refund same_refund commit
permutation refund other_refund commit
permutation refund other_refund rollback
permutation refund refund_rest commit

# A change of terms waits for transfers, and they for it.
permutation freeze_a other_debit_a commit
permutation freeze_a other_debit_a rollback
permutation freeze_a same_freeze commit
permutation debit_a same_freeze commit
permutation freeze_bank other_credit commit
permutation credit freeze_bank_too commit
permutation credit unbusy_fees commit fees
permutation make_a_busy other_debit_a commit
permutation make_a_busy unbusy_a commit

# A limit that arrives while a call waits applies to it.
permutation floor_bank other_fill commit
permutation cap_b_at_12 hold_for_b commit

# A hold locks an ordinary payee as a transfer does, and a busy one without waiting.
permutation hold_for_c other_pay_c commit
permutation credit hold_for_fees commit
permutation hold_for_c close_c_too commit
permutation close_c other_hold commit
permutation hold_for_c cap_c commit other_pay_c

# The hold sees the new terms even if they are not the payee's first change in that transaction.
permutation sweep_b close_b hold_for_b commit
permutation sweep_b cap_b hold_for_b commit

# A close counts what was in flight, and keeps out only what is dated.
permutation backdate other_close commit closed_balances
permutation credit close_now ordinary commit closed_balances
permutation close other_backdate ordinary commit
permutation close other_backdate rollback
permutation close other_close commit

# It does not wait for a posting that is waiting for the closing transaction.
permutation close other_backdate close_more commit

# A batch meets one of its keys only when it inserts them.
permutation credit batch commit fees
permutation credit batch rollback fees
permutation debit batch commit fees

# An old snapshot sees an exact past, and cannot bypass newer limits or a close.
permutation begin_rr credit commit fees other_credit fees end
permutation begin_rr freeze_bank commit other_credit end
permutation begin_rr close commit other_backdate end
permutation begin_rr hold_for_c commit close_c_too end
permutation begin_rr refund commit other_refund end
