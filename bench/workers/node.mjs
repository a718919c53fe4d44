// The Node worker against graphile-worker, if that is installed in the directory $PEERS.
// The working directory must have pg and pg-idem.  bench/workers/run starts it.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';

const require = createRequire(`${process.cwd()}/`);
const pg = require('pg');
const { work } = require('pg-idem');
const { fromPool } = require('pg-idem/pg');
const graphile = process.env.PEERS && createRequire(`${process.env.PEERS}/`)('graphile-worker');

const ROUND_COUNT = Number(process.env.ROUNDS ?? 3);
const connectionString = process.env.DATABASE_URL;
const producer = new pg.Pool({ connectionString, max: 1 });
const getValue = async (text, values) =>
  (await producer.query({ text, values, rowMode: 'array' })).rows[0][0];

// Each side's start() returns a function that stops it.
const idemSide = {
  fill: `SELECT count(idem.enqueue('q', gen_random_uuid()::text, jsonb_build_object('n', n)))
         FROM generate_series(1, $1::int) n`,
  enqueue: () => producer.query(`SELECT idem.enqueue('q', $1, '{}')`, [randomUUID()]),
  // idem.queues would scan this run's dead row versions.
  isFinished: (lastMessages) =>
    getValue(
      `SELECT bool_and(state = 'done') FROM unnest($1::text[]) key, idem.result('q', key)`,
      [lastMessages.map(({ key }) => key)],
    ),
  async start(concurrency, deliver) {
    const pool = new pg.Pool({ connectionString });
    const stop = new AbortController();
    const options = { concurrency, signal: stop.signal, pollMs: 200 };
    const worker = work(fromPool(pool), { queue: 'q', deliver }, options);
    return async () => {
      stop.abort();
      await worker;
      await pool.end();
    };
  },
};

const graphileSide = {
  fill: `SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
           SELECT ('q', json_build_object('n', n), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
           FROM generate_series(1, $1::int) n))`,
  enqueue: () => producer.query(`SELECT graphile_worker.add_job('q', $1)`, ['{}']),
  isFinished: () => getValue('SELECT NOT EXISTS (SELECT FROM graphile_worker._private_jobs)'),
  async start(inFlightCount, task) {
    const batching = {
      localQueue: { size: inFlightCount },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    };
    const concurrentJobs = Math.min(inFlightCount, 24);
    const runner = await graphile.run({
      taskList: { q: task },
      logger: new graphile.Logger(() => () => {}),
      noHandleSignals: true,
      preset: {
        worker: {
          connectionString,
          concurrentJobs,
          maxPoolSize: concurrentJobs + 1,
          ...(inFlightCount > concurrentJobs ? batching : {}),
        },
      },
    });
    return () => runner.stop();
  },
};

/** Messages a second, from the first call of the handler until every message is acknowledged. */
async function measureRate(side, inFlightCount, messageCount, handler = async () => {}) {
  await producer.query(side.fill, [messageCount]);
  await producer.query('VACUUM ANALYZE');
  let startedAt;
  let callCount = 0;
  const lastMessages = [];
  let onLastCall;
  const lastCall = new Promise((resolve) => {
    onLastCall = resolve;
  });
  const stop = await side.start(inFlightCount, (message) => {
    startedAt ??= performance.now();
    if (++callCount > messageCount - 2 * inFlightCount) lastMessages.push(message);
    if (callCount === messageCount) onLastCall();
    return handler();
  });
  await lastCall;
  while (!(await side.isFinished(lastMessages))) await sleep(1);
  const seconds = (performance.now() - startedAt) / 1000;
  assert.equal(await getValue('SELECT count(*)::int FROM idem.queues'), 0);
  await stop();
  return messageCount / seconds;
}

const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Milliseconds from the start of an enqueue until an idle worker calls the handler. */
async function measureLatency(side) {
  let onCall;
  const stop = await side.start(1, async () => onCall(performance.now()));
  const latencies = [];
  for (let n = 0; n < 100; n++) {
    await sleep(10);
    const call = new Promise((resolve) => {
      onCall = resolve;
    });
    const startedAt = performance.now();
    const [calledAt] = await Promise.all([call, side.enqueue()]);
    latencies.push(calledAt - startedAt);
  }
  await stop();
  return getMedian(latencies);
}

const ROWS = [
  ['500 in flight, messages a second', '2x', (side) => measureRate(side, 500, 50_000)],
  ['24 in flight, messages a second', '3x', (side) => measureRate(side, 24, 6000)],
  [
    '24 handlers of 20 ms, messages a second',
    '',
    (side) => measureRate(side, 24, 1200, () => sleep(20)),
  ],
  ['from enqueue to the handler, ms', '0.5x', measureLatency],
];

if (graphile)
  await graphile.runMigrations({ connectionString, logger: new graphile.Logger(() => () => {}) });
for (const [name, target, measure] of ROWS.filter(([name]) =>
  name.includes(process.argv[2] ?? ''),
)) {
  const sides = graphile ? [idemSide, graphileSide] : [idemSide];
  const results = sides.map(() => []);
  for (let round = 0; round < ROUND_COUNT; round++) {
    for (const [index, side] of sides.entries()) results[index].push(await measure(side));
  }
  const [ours, theirs] = results.map(getMedian);
  const format = (value) => value.toFixed(value < 100 ? 2 : 0);
  const comparison = `, graphile-worker ${format(theirs ?? 0)}: ${(ours / theirs).toFixed(2)}x`;
  console.log(
    `Node, ${name}: ${format(ours)}${theirs ? comparison : ''}${target && ` (target ${target})`}`,
  );
}
await producer.end();
