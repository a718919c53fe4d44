BEGIN;
SELECT idem.claim('s', 'done', 'request');
SELECT idem.complete('s', 'done', repeat('large ', 50000), 201, '{"Location": "/a"}');
SELECT idem.once('s', 'seen'), idem.once('s', 'expired', '1 us');
SELECT idem.run('s', 'ran', 'SELECT $1::numeric AS n', '[1.50]');
COMMIT;
SELECT idem.claim('s', 'abandoned', 'request', lease => '1 day');
SELECT idem.abandon('s', key, attempt) FROM idem.keys WHERE key = 'abandoned';
INSERT INTO kept SELECT 'leased', attempt FROM idem.claim('s', 'leased', 'request', lease => '1 day');
INSERT INTO kept SELECT 'lost', attempt FROM idem.claim('s', 'lost', NULL, lease => '1 ms', state => '{"a": 1}');
SELECT idem.checkpoint('s', 'lost', fence('lost'), 'sent');
INSERT INTO kept VALUES ('fingerprints', concat(idem.fingerprint('é'), idem.fingerprint_json('{"b": [1.0, "x"], "a": null}'),
                                                idem.fingerprint_bytes('a')));

--> replay 201 300000 /a | SELECT concat_ws(' ', outcome, status, length(response), headers ->> 'Location') FROM idem.claim('s', 'done', 'request')
--> replay | SET LOCAL search_path = pg_catalog; SELECT outcome FROM idem.claim('s', 'done', 'request')
--> mismatch | SELECT outcome FROM idem.claim('s', 'done', 'another')
--> new | SELECT outcome FROM idem.claim('s', 'abandoned', 'another')
--> in_progress | SELECT outcome FROM idem.claim('s', 'leased', 'request')
--> in_doubt | SELECT outcome FROM idem.claim('s', 'lost', NULL)
--> ok | SELECT idem.complete('s', 'leased', 'ok', attempt => fence('leased')); SELECT response FROM idem.peek('s', 'leased')
--> true | SELECT idem.abandon('s', 'leased', fence('leased'))
--> t sent {"a": 1} 2 | SELECT concat_ws(' ', attempt > fence('lost'), step, state, tries) FROM idem.recover('s')
--> replay [{"n":1.50}] | SELECT concat_ws(' ', outcome, response) FROM idem.run('s', 'ran', 'SELECT $1::numeric AS n', '[1.5]')
--> false | SELECT idem.once('s', 'seen')
--> true | SELECT idem.once('s', 'expired')
--> true | SELECT kept('fingerprints') = concat(idem.fingerprint('é'), idem.fingerprint_json('{"a": null, "b": [1, "x"]}'), idem.fingerprint_bytes('a'))
