import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, beforeEach, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { NotSent, work } from 'pg-idem';
import { fromPool } from 'pg-idem/pg';
import { useDatabase } from './databases.js';

useDatabase('node_worker');
const connectionString = process.env.DATABASE_URL;
const pool = new pg.Pool({ connectionString });
const idem = fromPool(pool);
after(() => pool.end());
beforeEach(() => pool.query('SELECT idem.reset()'));

const getRows = async (text) => (await pool.query({ text, rowMode: 'array' })).rows;
const enqueue = (key, options) => idem.transaction((tx) => idem.enqueue(tx, 'q', key, {}, options));

async function waitUntil(condition) {
  while (!(await getRows(`SELECT ${condition}`))[0][0]) await sleep(10);
}

test('enqueue passes each option, and rejects an unknown one', async () => {
  await enqueue('a', { lane: 'l', runAt: new Date('2040-01-01Z'), maxTries: 3, delay: undefined });
  await enqueue('b', { delay: '1 day', ttl: '1 us' });
  assert.deepEqual(
    await getRows(`SELECT lane, max_tries, run_at = '2040-01-01Z', run_at > now() + '23 hours'
                   FROM idem.messages ORDER BY key`),
    [
      ['l', 3, true, true],
      [null, 25, false, true],
    ],
  );
  await getRows("SELECT idem.cancel('q', 'b')");
  assert.deepEqual([await enqueue('a'), await enqueue('b')], [false, true]);
  await assert.rejects(enqueue('c', { max_tries: 1 }), /no option max_tries/);
});

test('enqueueDebounced delivers the last payload', async () => {
  const payloads = [];
  for (const payload of [1, [2]]) {
    const options = { delay: '1 hour', maxDelay: '0' };
    await idem.transaction((tx) => idem.enqueueDebounced(tx, 'q', 'k', payload, options));
  }
  await work(
    idem,
    { queue: 'q', deliver: ({ payload }) => payloads.push(payload) },
    { drain: true },
  );
  assert.deepEqual(payloads, [[2]]);
});

test('a batch stores each result, whatever characters its keys have', async () => {
  const keys = ['NULL', 'a"b', 'c\\d', '{é,}', ' '];
  for (const key of keys) await enqueue(key);
  await work(idem, { queue: 'q', deliver: ({ key }) => [key] }, { concurrency: 10, drain: true });
  assert.deepEqual(
    await getRows('SELECT key, result FROM idem.messages ORDER BY enqueued_at'),
    keys.map((key) => [key, [key]]),
  );
});

test('at most concurrency handlers run while acks dequeue their replacements', async () => {
  await getRows("SELECT idem.enqueue('q', n::text, '0') FROM generate_series(1, 300) n");
  let runningCount = 0;
  let maxRunningCount = 0;
  async function deliver({ key }) {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount);
    while (maxRunningCount < 7) await sleep(1);
    await sleep(key % 5);
    runningCount--;
  }
  await work(idem, { queue: 'q', deliver }, { concurrency: 7, drain: true });
  assert.equal(maxRunningCount, 7);
  assert.deepEqual(await getRows('SELECT DISTINCT state, tries FROM idem.messages'), [['done', 1]]);
});

test('a handler that is slower than its lease runs once', async () => {
  await enqueue('slow');
  const stop = new AbortController();
  let runCount = 0;
  async function deliver() {
    runCount++;
    const [[leaseEnd]] = await getRows('SELECT lease_until::text FROM idem.messages');
    await waitUntil(`now() > timestamptz '${leaseEnd}' + '200 ms'`);
    stop.abort();
  }
  const options = { signal: stop.signal, pollMs: 50 };
  await Promise.all([1, 2].map(() => work(idem, { queue: 'q', lease: '3 s', deliver }, options)));
  assert.deepEqual([runCount, await getRows('SELECT state FROM idem.messages')], [1, [['done']]]);
});

test('the signal aborts when the lease expires because the pool is exhausted', async (t) => {
  await enqueue('k');
  const smallPool = new pg.Pool({ connectionString, max: 1 });
  t.after(() => smallPool.end());
  let reason;
  async function deliver({ signal }) {
    const client = await smallPool.connect();
    if (!signal.aborted) await once(signal, 'abort');
    client.release();
    reason = signal.reason;
  }
  await work(fromPool(smallPool), { queue: 'q', lease: '300 ms', deliver }, { drain: true });
  assert.match(reason.message, /expired before it was extended/);
});

test('at most maxTransactions calls of settle overlap', async () => {
  for (let n = 0; n < 12; n++) await enqueue(`k${n}`);
  let openCount = 0;
  let maxOpenCount = 0;
  async function settle(tx) {
    maxOpenCount = Math.max(maxOpenCount, ++openCount);
    while (maxOpenCount < 2) await sleep(1);
    await tx.query('SELECT pg_sleep(0.02)');
    openCount--;
  }
  const options = { concurrency: 12, maxTransactions: 2, drain: true };
  await work(idem, { queue: 'q', deliver() {}, settle }, options);
  assert.equal(maxOpenCount, 2);
});

test('a message whose lease has expired twice runs before any other is dequeued', async () => {
  await enqueue('suspect');
  for (const _ of [1, 2]) await getRows("SELECT FROM idem.dequeue('q', '1 us')");
  await enqueue('other');
  const events = [];
  async function deliver({ key }) {
    events.push(`start ${key}`);
    await getRows('SELECT pg_sleep(0.05)');
    events.push(`end ${key}`);
  }
  await work(idem, { queue: 'q', deliver }, { concurrency: 4, drain: true });
  assert.deepEqual(events, ['start suspect', 'end suspect', 'start other', 'end other']);
});

test('idle workers leave connections in the pool', async () => {
  const stop = new AbortController();
  const consumer = { queue: 'q', deliver: () => Promise.reject(new NotSent()) };
  const workers = Array.from({ length: 12 }, () => work(idem, consumer, { signal: stop.signal }));
  const waiterCount = `SELECT count(*)::int FROM pg_stat_activity
                       WHERE wait_event = 'Extension' AND datname = current_database()`;
  await waitUntil(`(${waiterCount}) >= 4`);
  const [[count]] = await getRows(waiterCount);
  stop.abort();
  await Promise.all(workers);
  assert.ok(count <= 4, `${count} workers wait`);
});

test('a worker runs where sessions default to SERIALIZABLE', async (t) => {
  const options = '-c default_transaction_isolation=serializable';
  const strictPool = new pg.Pool({ connectionString, options });
  t.after(() => strictPool.end());
  await enqueue('k', { delay: '50 ms' });
  const stop = new AbortController();
  const consumer = { queue: 'q', deliver: () => stop.abort() };
  await work(fromPool(strictPool), consumer, { signal: stop.signal, onError: assert.ifError });
  assert.deepEqual(await getRows('SELECT state FROM idem.messages'), [['done']]);
});

test('invalid options are rejected', async () => {
  const consumer = { queue: 'q', deliver() {} };
  await assert.rejects(work(idem, consumer, { concurrency: 0 }), /concurrency must be/);
  await assert.rejects(work(idem, { ...consumer, timeout: '0' }, { drain: true }), /timeout must/);
});
