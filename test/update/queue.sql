SELECT idem.enqueue('q', 'done', '1');
SELECT idem.ack('q', key, attempt, '"sent"') FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'dead', '2');
SELECT idem.nack('q', key, attempt, 'refused', in_doubt => false, dead => true) FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'doubtful', '7');
SELECT idem.nack('q', key, attempt, 'timeout', in_doubt => true, dead => true) FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'discarded', '8');
SELECT idem.nack('q', key, attempt, in_doubt => false, dead => true), idem.discard('q', key) FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'expired', '9', ttl => '1 us');
SELECT idem.ack('q', key, attempt) FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'retrying', '10', 'other lane');
SELECT idem.nack('q', key, attempt, 'busy', delay => '1 day', in_doubt => false) FROM idem.dequeue('q');
SELECT idem.enqueue('q', 'behind retry', '11', 'other lane');
SELECT idem.enqueue('q', 'running', '3', 'lane');
INSERT INTO kept SELECT 'running', attempt FROM idem.dequeue('q', '1 day');
SELECT idem.enqueue('q', 'behind', '4', 'lane');
SELECT idem.enqueue('q', 'later', '5', delay => '1 day');
SELECT idem.enqueue('q', 'waiting', to_jsonb(repeat('large ', 50000)));
SELECT idem.enqueue('lapsed', 'lapsed', '6');
SELECT idem.dequeue('lapsed', '1 us');

-- A done message that still owes its lane a handover, because the next one's producer was open.
-- That takes a second session, so the rows are written here as 1.0 leaves them.
SELECT idem.enqueue('owing', 'first', '12', 'lane');
SELECT idem.dequeue('owing', '1 day');
SELECT idem.enqueue('owing', 'second', '13', 'lane');
RESET ROLE;
UPDATE idem.message_store SET state = 'd', due = enqueued_at WHERE queue = 'owing' AND key = 'first';
UPDATE idem.lane_store SET holder = NULL, keep_until = now() + interval '1 hour' WHERE queue = 'owing';
SET ROLE app;

--> replay done | SELECT concat_ws(' ', outcome, state) FROM idem.enqueue('q', 'done', '1')
--> 23I07 | SELECT outcome FROM idem.enqueue('q', 'done', '2')
--> "sent" | SELECT result FROM idem.result('q', 'done')
--> new new | SELECT string_agg(outcome, ' ') FROM idem.enqueue_all('q', '{discarded, expired}', '{0, 0}')
--> waiting 300002 | SELECT string_agg(key || ' ' || length(payload::text), ', ') FROM idem.dequeue('q', max_count => 10)
--> behind 4 | SELECT idem.ack('q', 'running', fence('running')); SELECT min(key || ' ' || payload) FROM idem.dequeue('q', max_count => 10)
--> true | SELECT idem.extend('q', 'running', fence('running'), '1 s')
--> true | SELECT idem.nack('q', 'running', fence('running'))
--> true | SELECT idem.postpone('q', 'running', fence('running'), '1 s')
--> dead 2 | SELECT idem.requeue('q', 'dead'); SELECT min(key || ' ' || payload) FROM idem.dequeue('q', max_count => 10)
--> true | SELECT idem.discard('q', 'dead')
--> 55000 | SELECT idem.discard('q', 'doubtful')
--> done | SELECT idem.resolve('q', 'doubtful'); SELECT state FROM idem.result('q', 'doubtful')
--> behind retry | SELECT idem.cancel('q', 'retrying'); SELECT min(key) FROM idem.dequeue('q', max_count => 10)
--> later | SELECT idem.reschedule('q', 'later', '2001-01-01'); SELECT key FROM idem.dequeue('q')
--> 6 2 t | SELECT concat_ws(' ', payload, tries, in_doubt) FROM idem.dequeue('lapsed')
--> replay done | SELECT concat_ws(' ', outcome, state) FROM idem.enqueue('owing', 'first', '12')
--> second | SELECT key FROM idem.dequeue('owing')
--> lapsed 0 1 1, owing 1 0 0, q 5 1 0 | SELECT string_agg(concat_ws(' ', queue, depth, overdue, lapsed), ', ' ORDER BY queue) FROM idem.queues
--> 0 | SELECT count(*) FROM idem.dequeue_dead('q')
--> running | SELECT idem.nack('q', 'running', fence('running'), dead => true); SELECT key FROM idem.dequeue_dead('q')
--> 0 | SELECT count(*) FROM idem.try_ack_all('q', '{running}', ARRAY[fence('running')])
--> 2 | SELECT idem.enqueue_debounced('new', 'k', '1', '0'); SELECT idem.enqueue_debounced('new', 'k', '2', '0'); SELECT payload FROM idem.dequeue('new')
--> 3 | SELECT idem.add_schedule('new', 's', '1 day', '2020-01-01Z'); SELECT count(*) FROM idem.dequeue('new', max_count => 3)
