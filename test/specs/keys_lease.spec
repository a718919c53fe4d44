# Races for a leased key whose lease has run out.

setup
{
	SET idem.testing = on;
	CREATE TABLE moment (at timestamptz);
	CREATE TABLE first_owner AS
	SELECT key, attempt FROM unnest(ARRAY['k', 'newer']) key, idem.claim('s', key, 'body', lease => '1 us');
}
teardown { DROP TABLE moment, first_owner; DELETE FROM idem.key_store; }

session owner
setup { SET idem.testing = on; BEGIN; }
step complete { SELECT idem.complete('s', key, 'late', attempt => attempt) FROM first_owner WHERE key = 'k'; }
step commit { COMMIT; }
step lock_table { LOCK idem.key_store IN EXCLUSIVE MODE; }
step lease_new { SELECT outcome FROM idem.claim('s', 'fresh', 'body', lease => '1 hour'); }
step rollback { ROLLBACK; }

session a
setup { SET idem.testing = on; BEGIN; }
step a_recover { SELECT key, tries FROM idem.recover('s'); }
step a_note_time { INSERT INTO moment VALUES (clock_timestamp()); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_recover { SELECT key, tries FROM idem.recover('s', max_count => 2); }
step b_recover_k { SELECT key, tries FROM idem.recover('s', 'k'); }
step b_peek { SELECT outcome, response FROM idem.peek('s', 'k'); }
step b_lease_new { SELECT outcome FROM idem.claim('s', 'fresh', 'body', lease => '1 hour', wait => '1 minute'); }
step b_lease_left { SELECT lease_until > at + '1 hour' AS whole FROM idem.key_store, moment WHERE key = 'fresh'; }

# Each key goes to one caller, who does not wait for the other.
permutation a_recover b_recover_k b_recover a_commit commit b_recover

# The late owner loses to a takeover, and wins if that rolls back.
permutation a_recover complete a_commit commit b_peek
permutation a_recover complete a_rollback commit b_peek

# A key that is being completed is not taken over.
permutation complete b_recover_k commit b_recover_k a_commit b_peek

# Nor is one that is completed between the look at it and the lock on it, where the table's lock holds the caller up.
permutation lock_table b_recover_k complete commit a_commit b_peek

# A lease counts from the end of the wait for it.
permutation lease_new b_lease_new a_note_time a_commit rollback b_lease_left
