# Work that finishes while redact is under way is either erased or counted as unfinished.

setup
{
	SET idem.testing = on;
	SELECT idem.reset();
	SELECT idem.claim('s', 'early', 'r');
	SELECT idem.complete('s', 'early', 'personal');
	SELECT idem.enqueue('q', 'early', '"personal"');
	SELECT idem.ack('q', key, attempt) FROM idem.dequeue('q');
	SELECT idem.enqueue('q', 'late', '"personal"');
	CREATE TABLE attempts AS
	SELECT (SELECT attempt FROM idem.claim('s', 'late', 'r', lease => '1 hour')) AS of_key,
	       (SELECT attempt FROM idem.dequeue('q')) AS of_message;
}

teardown
{
	DROP TABLE attempts;
}

session blocker
step lock { BEGIN; SELECT FROM idem.key_store k, idem.message_store m WHERE k.key = 'early' AND m.key = 'early' FOR UPDATE; }
step unlock { COMMIT; }

session eraser
step redact_keys { SELECT * FROM idem.redact('s'); }
step redact_messages { SELECT * FROM idem.redact('q'); }

session worker
step complete { SELECT idem.complete('s', 'late', 'personal', attempt => (SELECT of_key FROM attempts)); }
step ack { SELECT idem.ack('q', 'late', (SELECT of_message FROM attempts)); }

permutation lock redact_keys complete unlock redact_keys
permutation lock redact_messages ack unlock redact_messages
