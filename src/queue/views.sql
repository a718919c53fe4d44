--
-- What is in the queues, and what is wrong with them
--

-- Two views here select the messages that are not settled by the conditions of the
-- two partial indexes, so as to read no other row.

-- It has a branch for each final state, so that asking for another state reads no finished message.
CREATE OR REPLACE VIEW idem.messages AS
SELECT queue, key, lane, label AS state, payload, result, error, tries, max_tries, in_doubt,
       nullif(attempt, 0) AS attempt, enqueued_at,
       CASE state WHEN 'w' THEN due END AS run_at,
       CASE state WHEN 'r' THEN due END AS lease_until,
       expires_at, schedule, debounce_key
FROM (SELECT *, CASE state WHEN 'd' THEN coalesce(keep_until, due + ttl * interval '1 microsecond')
                                         + coalesce(key_days, 0) * interval '24 hours' END AS expires_at
      FROM (SELECT *, CASE state WHEN 'w' THEN 'waiting' WHEN 'r' THEN 'running' ELSE 'dead' END AS label
            FROM idem.message_store WHERE (due IS NOT NULL AND NOT parked OR parked OR state = 'x') AND state <> 'd'
            UNION ALL
            SELECT *, 'done' FROM idem.message_store WHERE state = 'd' AND ending IS DISTINCT FROM 'c'
            UNION ALL
            SELECT *, 'cancelled' FROM idem.message_store WHERE state = 'd' AND ending = 'c') AS m) AS m
WHERE state <> 'd' OR (ttl > 0 AND expires_at > clock_timestamp());
COMMENT ON VIEW idem.messages IS 'messages that are unfinished, or finished and not expired';

CREATE OR REPLACE VIEW idem.schedules AS
SELECT queue, name, every, first_at, time_zone, next_at
FROM idem.schedule_store
WHERE next_at IS NOT NULL;
COMMENT ON VIEW idem.schedules IS 'recurring jobs, and the next occurrence of each';

-- It uses no key or body, since on Citus its readers may read the columns under it.
-- Here "since" is when a message died, or else when it was first due.
CREATE OR REPLACE VIEW idem._open_messages AS
SELECT queue, lane, state, parked, in_doubt, due, enqueued_at,
       coalesce(since, CASE attempt WHEN 0 THEN due ELSE enqueued_at END) AS since,
       state = 'w' AND NOT parked AND due <= clock_timestamp() AS ready,
       state = 'r' AND due <= clock_timestamp() AS lapsed
FROM idem.message_store
WHERE due IS NOT NULL AND NOT parked OR parked OR state = 'x';

CREATE OR REPLACE VIEW idem.queues AS
SELECT queue,
       count(*) FILTER (WHERE state = 'w') AS depth,
       extract(epoch FROM clock_timestamp()
               - min(since) FILTER (WHERE (state = 'w' OR lapsed) AND since <= clock_timestamp())) AS oldest_age,
       count(*) FILTER (WHERE state = 'r') AS in_flight,
       count(*) FILTER (WHERE state = 'x') AS dead,
       count(*) FILTER (WHERE in_doubt) AS in_doubt,
       count(*) FILTER (WHERE ready OR lapsed) AS overdue,
       count(*) FILTER (WHERE lapsed) AS lapsed
FROM idem._open_messages
WHERE state <> 'd'
GROUP BY queue;
COMMENT ON VIEW idem.queues IS 'how many messages each queue has waiting, running, overdue and dead';

-- A lane is blocked if messages wait behind a dead one, or if all its messages
-- are parked and no done one is about to wake them.
CREATE OR REPLACE VIEW idem._queue_health (problem, severity, subject, count, since, hint) AS
WITH found AS MATERIALIZED (    -- or Citus would try to join on the shards
    SELECT CASE WHEN lapsed THEN 'lapsed_lease' WHEN state = 'x' THEN 'dead_messages'
                ELSE 'overdue_messages' END AS problem,
           queue, count(*), min(coalesce(due, since)) AS since
    FROM idem._open_messages
    WHERE lapsed OR state = 'x' OR (ready AND due <= clock_timestamp() - interval '1 minute')
    GROUP BY 1, 2
    UNION ALL
    SELECT 'blocked_lane', queue, count(*), min(since)
    FROM (SELECT queue, greatest(min(since) FILTER (WHERE state = 'x'), min(enqueued_at) FILTER (WHERE state = 'w')) AS since
          FROM idem._open_messages
          WHERE lane IS NOT NULL
          GROUP BY queue, lane
          HAVING bool_or(state = 'x') AND bool_or(state = 'w') OR bool_and(parked)) AS lanes
    GROUP BY queue)
SELECT problem, severity, queue COLLATE "default", count, since, hint
FROM found
JOIN (VALUES
    ('lapsed_lease', 'warning', 'A worker died or overran its lease. Check that one is calling idem.dequeue().'),
    ('overdue_messages', 'warning', 'Messages have been due for over a minute. Start a worker, or add more.'),
    ('dead_messages', 'error', 'Read their errors in idem.messages, and call idem.requeue(), resolve() or discard().'),
    ('blocked_lane', 'error', 'Call idem.requeue(), resolve() or discard() on the lane''s dead message. If it has none, reschedule() its messages.')
) AS advice (problem, severity, hint) USING (problem);

-- What a message's row tells of its past.  Of its deliveries that is the last
-- one, whose attempt is its time in microseconds since 1970.
CREATE OR REPLACE VIEW idem._queue_trace (at, scope, key, event, detail) AS
SELECT (ARRAY[enqueued_at,
              timestamptz 'epoch' + nullif(attempt, 0) * interval '1 microsecond',
              coalesce(since, CASE state WHEN 'd' THEN coalesce(due, keep_until - ttl * interval '1 microsecond') END,
                       timestamptz 'epoch' + attempt * interval '1 microsecond')])[step],
       queue, key,
       (ARRAY['enqueued', 'delivered',
              CASE WHEN state = 'x' THEN 'dead' WHEN ending = 'c' THEN 'cancelled' WHEN ending = 'r' THEN 'resolved'
                   WHEN ttl = 0 THEN 'discarded' ELSE 'done' END])[step],
       (ARRAY['lane ' || lane,
              'try ' || greatest(tries, 1) || ' of ' || max_tries
              || CASE WHEN in_doubt THEN ', in doubt' ELSE '' END,
              CASE WHEN in_doubt THEN 'in doubt' END])[step] COLLATE "default"
FROM (SELECT *, unnest(ARRAY[1, 2, 3]) AS step FROM idem.message_store) AS m
WHERE step = 1 OR (step = 2 AND attempt > 0 AND timestamptz 'epoch' + attempt * interval '1 microsecond' >= enqueued_at)
   OR (step = 3 AND state IN ('d', 'x'));
