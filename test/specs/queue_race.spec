# Producers and workers that race, in and out of lanes.  A step that blocks shows
# as <waiting ...>: only a second call on the same key may.

setup
{
	CREATE FUNCTION put(key text, lane text = 'l') RETURNS text LANGUAGE sql AS
		$$ SELECT outcome FROM idem.enqueue('q', key, '0', lane) $$;
	CREATE FUNCTION take() RETURNS text LANGUAGE sql AS
		$$ SELECT coalesce(string_agg(key, ' '), 'nothing') FROM idem.dequeue('q', '1 hour', 10, in_transaction => true) $$;
	CREATE FUNCTION done(k text) RETURNS boolean LANGUAGE sql AS
		$$ SELECT idem.ack('q', key, attempt) FROM idem.messages WHERE key = k $$;
}

teardown
{
	DROP FUNCTION put, take, done;
	SET LOCAL idem.allow_drop = on;
	TRUNCATE idem.message_store, idem.lane_store, idem.place_store;
}

session p
step p_begin		{ BEGIN; }
step p_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step p_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step p_put_a		{ SELECT put('a'); }
step p_put_b		{ SELECT put('b'); }
step p_put_free		{ SELECT put('free1', NULL); }
step p_put_other	{ SELECT put('x', 'other'); }
step p_prepare		{ PREPARE TRANSACTION 'queue_race'; }
step p_commit_prepared	{ COMMIT PREPARED 'queue_race'; }
step p_commit		{ COMMIT; }
step p_rollback		{ ROLLBACK; }

session q
step q_begin		{ BEGIN; }
step q_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step q_put_a		{ SELECT put('a'); }
step q_put_c		{ SELECT put('c'); }
step q_put_d		{ SELECT put('d'); }
step q_discard_a	{ SELECT idem.discard('q', 'a'); }
step q_stall_lanes	{ ALTER INDEX idem.lane_store_pkey SET TABLESPACE pg_default; }
step q_put_free		{ SELECT put('free2', NULL); }
step q_put_other	{ SELECT put('y', 'other'); }
step q_commit		{ COMMIT; }

session w
step w_begin		{ BEGIN; }
step w_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step w_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step w_take			{ SELECT take(); }
step w_by_sql		{ SET idem.direct_access = off; }
step w_by_default	{ RESET idem.direct_access; }
step w_ack_a		{ SELECT done('a'); }
step w_ack_c		{ SELECT done('c'); }
step w_kill_a		{ SELECT idem.nack('q', key, attempt, in_doubt => false, dead => true) FROM idem.messages WHERE key = 'a'; }
step w_discard_a	{ SELECT idem.discard('q', 'a'); }
step w_prepare		{ PREPARE TRANSACTION 'queue_race'; }
step w_rollback_prepared	{ ROLLBACK PREPARED 'queue_race'; }
step w_commit		{ COMMIT; }
step w_rollback		{ ROLLBACK; }

session v
step v_take			{ SELECT take(); }
step v_take_idle	{ SELECT take(), pg_current_xact_id_if_assigned() IS NOT NULL AS wrote; }
step v_put_c		{ SELECT put('c'); }
step v_ack_a		{ SELECT done('a'); }
step v_unsettled	{ SELECT count(*) FROM idem.message_store WHERE state = 'd' AND keep_until IS NULL; }

# Twins: both get an answer, and there is one message.
permutation p_begin p_put_a q_put_a p_commit w_take
permutation p_begin p_put_a q_put_a p_rollback w_take
permutation p_begin p_put_a q_repeatable q_put_a p_commit q_commit w_take

# An enqueue is open while the lane's last message is acked.
permutation q_put_a w_take p_begin p_put_b w_ack_a w_take v_unsettled p_commit w_take v_unsettled
permutation q_put_a w_take p_repeatable p_put_b w_serializable w_ack_a w_commit p_commit w_take
permutation q_put_a w_take p_serializable p_put_b w_repeatable w_ack_a w_commit p_commit w_take
permutation q_put_a w_take p_begin p_put_b w_begin w_ack_a p_commit v_take w_commit v_take
permutation q_put_a w_take p_begin p_put_b p_prepare w_ack_a w_take p_commit_prepared w_take
permutation q_put_a w_take p_begin p_put_b w_ack_a p_rollback w_take v_unsettled

# The ack is open while a message is enqueued.
permutation q_put_a w_take w_begin w_ack_a p_put_b v_take w_commit v_take
permutation q_put_a w_take w_begin w_ack_a v_take p_put_b w_rollback v_take v_ack_a v_take
permutation q_put_a w_begin w_take w_ack_a p_put_b w_commit v_take

# One side's snapshot is older than the other's commit.
permutation q_put_a w_take w_repeatable p_put_b w_ack_a w_commit w_take
permutation q_put_a w_take w_serializable p_put_b w_ack_a w_commit w_take
permutation q_put_a w_take p_repeatable w_ack_a p_put_b p_commit w_take
permutation p_serializable q_put_a p_put_b p_commit w_take w_ack_a w_take

# A message commits late.  It is delivered, and does not overtake a running one.
permutation p_begin p_put_free q_put_free w_take w_take w_take p_commit w_take
permutation p_begin p_put_b q_put_c w_take p_commit w_take w_ack_c w_take
permutation q_put_a w_take p_begin p_put_b q_put_c w_ack_a w_take w_ack_c w_take p_commit w_take

# Nor one whose dequeue has yet to commit.
permutation q_put_a w_take p_begin p_put_b q_put_c w_begin w_ack_a w_take p_commit v_take w_commit v_take w_ack_c v_take

# Producers use two lanes in opposite orders.
permutation p_begin q_begin p_put_b q_put_other p_put_other q_put_c p_commit q_commit w_take

# Workers pass each other, and a dequeue that is undone gives its messages back.
permutation q_put_a p_put_b w_begin w_take q_put_free v_take w_take w_rollback v_take
permutation q_put_a w_begin w_take w_take w_take w_prepare v_take v_take w_rollback_prepared v_take

# Two acks of one attempt.
permutation q_put_a w_take w_begin w_ack_a v_ack_a w_commit

# A dead message is discarded under an open enqueue, and its key is used again.
permutation q_put_a w_take w_kill_a p_begin p_put_b w_discard_a p_commit w_take
permutation q_put_a w_take w_kill_a p_begin p_put_b w_discard_a q_put_a p_commit w_take

# Twins use a forgotten key again.  The loser's open transaction does not keep the message from workers.
permutation q_put_a w_take w_kill_a w_discard_a p_begin p_put_a q_begin q_put_a p_commit w_take q_commit

# The holder's key is used again, behind b, just after a dequeue has read the lane.  b is not parked
# behind it.  The SQL route can be stopped there, since it opens the index after taking its snapshot.
permutation w_by_sql p_repeatable q_put_a w_take w_kill_a p_put_b p_commit q_begin q_discard_a q_put_a q_stall_lanes w_take q_commit v_take w_by_default

# A handover that stays owed does not keep waking a late message that the holder keeps parking.
permutation q_put_a w_take p_begin p_put_b q_begin q_put_d v_put_c w_ack_a w_take q_commit v_take_idle w_ack_c w_take p_commit

# The loser of two discards keeps a lock on a message that owes a handover.  No dequeue waits for it.
permutation q_put_a w_take w_kill_a p_begin p_put_b w_begin w_discard_a q_begin q_discard_a w_commit p_commit v_take v_unsettled q_commit v_take v_unsettled
