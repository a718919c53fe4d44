# Races for a run whose second step, an external call, is in doubt.

setup
{
	CREATE TABLE owner AS SELECT scope, key, attempt FROM idem.start_workflow('pay', 'k', lease => '1 hour');
	CREATE TABLE bookings (amount int);
	SELECT FROM owner, idem.finish_step(scope, key, attempt, 1, 'reserve');
	CREATE TABLE charge AS
	SELECT reference FROM owner, idem.begin_step(scope, key, attempt, 2, 'charge', 'external', in_transaction => true);
}
teardown { DROP TABLE owner, bookings, charge; DELETE FROM idem.key_store; DELETE FROM idem.step_store; }

session owner
step o_begin { BEGIN; }
step o_begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM bookings; }
step o_finish_call { SELECT outcome, result FROM owner, idem.finish_step(scope, key, attempt, 2, 'charge', 'done', '"owner"'); }
step o_not_sent { SELECT outcome, result FROM owner, idem.finish_step(scope, key, attempt, 2, 'charge', 'not_sent', max_tries => 1); }
step o_begin_book { SELECT outcome FROM owner, idem.begin_step(scope, key, attempt, 3, 'book'); }
step o_book { INSERT INTO bookings VALUES (5); SELECT outcome FROM owner, idem.finish_step(scope, key, attempt, 3, 'book'); }
step o_suspend { SELECT status FROM owner, idem.suspend_workflow(scope, key, attempt, 'timed out'); }
step o_abandon { SELECT idem.abandon(scope, key, attempt, forget => true) FROM owner; }
step o_complete { SELECT idem.complete(scope, key, '"operator"', attempt => attempt) FROM owner; }
step o_commit { COMMIT; }

session webhook
step w_begin { BEGIN; }
step w_begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM bookings; }
step w_resolve { SELECT idem.resolve_step(reference, '"webhook"') FROM charge; }
step w_commit { COMMIT; }

session worker1
step r1_begin { BEGIN; }
step r1_recover { SELECT key, tries FROM idem.recover_workflow('pay'); }
step r1_commit { COMMIT; }
step r1_rollback { ROLLBACK; }

session worker2
step r2_recover { SELECT key, tries FROM idem.recover_workflow('pay'); }
step expire_lease { UPDATE idem.key_store SET lease_until = '2000-01-01'; }
step restart { SELECT outcome FROM idem.start_workflow('pay', 'k'); }
step show
{
	SELECT (SELECT state FROM idem.workflow_runs) AS run, (SELECT count(*) FROM bookings) AS bookings,
		   state, result, keep_until IS NOT NULL AS expires
	FROM idem.step_store WHERE name = 'charge';
}

# The first outcome is final, and the other side is told.
permutation w_begin w_resolve o_finish_call w_commit show
permutation w_begin w_resolve o_not_sent w_commit show
permutation o_begin o_finish_call w_resolve o_commit show
permutation o_begin o_not_sent w_resolve o_commit show

# Under REPEATABLE READ the loser gets a serialization failure, and overwrites nothing.
permutation o_begin_rr w_resolve o_not_sent o_commit show
permutation w_begin_rr o_finish_call w_resolve w_commit show

# A run is not taken over during a transaction step, even if its lease has expired.
permutation o_finish_call expire_lease o_begin o_begin_book r2_recover o_book o_commit r2_recover show

# A transaction step loses to a takeover, and runs if that rolls back.
permutation o_finish_call expire_lease r1_begin r1_recover o_begin o_begin_book r1_commit o_commit show
permutation o_finish_call expire_lease r1_begin r1_recover o_begin o_begin_book r1_rollback o_book o_commit show

# Of two workers, one gets the run, and the other does not wait.
permutation expire_lease r1_begin r1_recover r2_recover r1_commit r2_recover

# A resolved run is due, whether it is suspended before or after.
permutation w_begin w_resolve o_suspend w_commit r2_recover
permutation o_begin o_suspend w_resolve o_commit r2_recover

# A run that an operator has ended stays ended, and its steps expire.
permutation o_begin o_complete w_resolve o_commit r2_recover show
permutation w_begin w_resolve o_complete w_commit r2_recover show
permutation o_begin o_abandon w_resolve o_commit r2_recover show
permutation w_begin w_resolve o_abandon w_commit r2_recover show

# The step of an abandoned run does not make the key's next run due.
permutation o_abandon restart w_resolve r2_recover show
