# Cancelling, batches and deleting a queue, beside producers and workers whose transactions are open.

setup
{
	CREATE FUNCTION put(key text, ttl interval = NULL) RETURNS text LANGUAGE sql AS
		$$ SELECT outcome FROM idem.enqueue('q', key, '0', 'l', ttl => ttl) $$;
	CREATE FUNCTION take() RETURNS text LANGUAGE sql AS
		$$ SELECT coalesce(string_agg(key, ' '), 'nothing') FROM idem.dequeue('q', '1 hour', 10, in_transaction => true) $$;
	CREATE FUNCTION done(k text) RETURNS boolean LANGUAGE sql AS
		$$ SELECT idem.ack('q', key, attempt) FROM idem.messages WHERE key = k $$;
	DO $$ BEGIN PERFORM put('a', '1 us'), put('b'); END $$;
}

teardown
{
	DROP FUNCTION put, take, done;
	SET idem.testing = on;
	DO 'BEGIN PERFORM idem.reset(); END';
}

session p
step p_begin		{ BEGIN; }
step p_put_a		{ SELECT put('a'); }
step p_put_c		{ SELECT put('c'); }
step p_put_all		{ SELECT key, outcome FROM idem.enqueue_all('q', ARRAY['x', 'y'], ARRAY['0', '0']::jsonb[]); }
step p_cancel_a		{ SELECT idem.cancel('q', 'a'); }
step p_commit		{ COMMIT; }

session o
step o_begin		{ BEGIN; }
step o_cancel_a		{ SELECT idem.cancel('q', 'a'); }
step o_cancel_b		{ SELECT idem.cancel('q', 'b'); }
step o_put_all		{ SELECT key, outcome FROM idem.enqueue_all('q', ARRAY['w', 'y', 'z'], ARRAY['0', '0', '0']::jsonb[]); }
step o_delete		{ SELECT idem.delete_queue('q'); }
step o_lose_place	{ DELETE FROM idem.place_store WHERE key = 'a'; }
step o_commit		{ COMMIT; }
step o_rollback		{ ROLLBACK; }

session w
step w_begin		{ BEGIN; }
step w_savepoint	{ SAVEPOINT s; }
step w_undo			{ ROLLBACK TO s; }
step w_take			{ SELECT take(); }
step w_ack_a		{ SELECT done('a'); }
step w_commit		{ COMMIT; }
step w_rollback		{ ROLLBACK; }

session v
step v_take			{ SELECT take(); }

# A message is delivered or cancelled, never both.
permutation w_begin w_take o_cancel_a w_commit v_take
permutation w_begin w_take o_cancel_a w_rollback v_take
permutation o_begin o_cancel_a w_take o_commit w_take
permutation o_begin o_cancel_a w_take o_rollback w_take

# The lane goes on past a cancelled message, whoever commits last.
permutation w_take p_begin p_put_c o_cancel_b w_ack_a w_take p_commit w_take
permutation w_take p_put_c o_begin o_cancel_b w_ack_a w_take o_commit w_take
permutation w_take p_put_c o_begin o_cancel_b w_ack_a w_take o_rollback w_take
permutation w_take p_put_c w_begin w_ack_a o_cancel_b w_commit v_take
permutation p_put_c p_begin o_begin o_cancel_b p_cancel_a w_take p_commit o_commit w_take

# Batches that overlap.
permutation p_begin p_put_all o_put_all p_commit w_take

# What a worker's savepoint gives back is found, though its transaction goes on.
permutation w_begin w_savepoint w_take v_take w_undo v_take w_commit

# A message that is enqueued while its queue is deleted is not stranded, and a delivery is not overlooked.
permutation p_begin p_put_c o_delete p_commit w_take
permutation w_begin w_take o_delete w_commit

# Nor is one whose key was used again, which must keep its place, or the next would wait behind nothing.
permutation w_take w_ack_a o_cancel_b p_begin p_put_a o_delete p_commit p_put_c w_take

# A key is used again while its old message owes a handover and has lost its place.
permutation w_take o_begin o_cancel_b p_put_c w_ack_a o_commit o_lose_place p_put_a w_take
