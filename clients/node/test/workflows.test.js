// What the shared suite cannot reach: runWorkflow, programming errors, and lease renewal.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, beforeEach, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import fastify from 'fastify';
import pg from 'pg';
import { Declined, defineWorkflow, NotSent, recover } from 'pg-idem';
import { idempotency } from 'pg-idem/fastify';
import { fromPool } from 'pg-idem/pg';
import { psql, useDatabase } from './databases.js';

useDatabase('node_workflows');
const pool = new pg.Pool({ max: 2 });
const idem = fromPool(pool);
after(() => pool.end());
beforeEach(() => pool.query('SELECT idem.reset()'));

const selectValue = async (text) => (await pool.query({ text, rowMode: 'array' })).rows[0]?.[0];
const first = (context) => context.runTransaction('first', () => 1);

async function runToError(name, body) {
  const error = await idem.runWorkflow(defineWorkflow({ name }, body), name).catch((e) => e);
  assert.equal(error.status, 504);
  return error.cause.message;
}

test('more duplicates than connections get the same result', async (t) => {
  const call = t.mock.fn(() => sleep(200, { at: new Date(0), text: '\0' }));
  const pay = defineWorkflow({ name: 'pay' }, async (context, amount) => {
    const charge = await context.callExternal('charge', { call, idempotent: true });
    return context.runTransaction('book', () => [typeof charge.at, charge.text, amount]);
  });
  const results = await Promise.all(
    Array.from({ length: 10 }, () => idem.runWorkflow(pay, 'k', 5)),
  );
  assert.deepEqual(results, Array(10).fill(['string', '\0', 5]));
  assert.equal(call.mock.callCount(), 1);
  await assert.rejects(idem.runWorkflow(pay, 'k', 6), { status: 422, condition: 'mismatch' });
  assert.equal((await idem.runWorkflow(pay, 'k', 6, { caller: 'ann' }))[2], 6);
});

test('a declined transaction is rolled back and stored', async () => {
  const pay = defineWorkflow({ name: 'pay' }, async (context) => {
    await first(context);
    await context.runTransaction('second', async (tx) => {
      await tx.query("SELECT idem.issue_token('purpose', 'subject')");
      throw new Declined('No stock.');
    });
  });
  await assert.rejects(idem.runWorkflow(pay, 'k'), new Declined('No stock.'));
  await assert.rejects(idem.runWorkflow(pay, 'k'), new Declined('No stock.'));
  assert.equal(Number(await selectValue("SELECT idem.revoke_tokens('purpose', 'subject')")), 0);
});

test('programming errors stop the run with their cause', async (t) => {
  const call = t.mock.fn();
  const noInquiry = (c) => first(c).then(() => c.callExternal('x', { call }));
  assert.match(await runToError('a', noInquiry), /either inquire/);
  const twoAtOnce = (c) => Promise.all([first(c), c.callExternal('x', { call, idempotent: true })]);
  assert.match(await runToError('b', twoAtOnce), /while a step was running/);
  assert.match(await runToError('c', async (c) => void first(c)), /while a step was running/);
  const notSent = (c) => c.runTransaction('x', () => Promise.reject(new NotSent('no outcome')));
  assert.match(await runToError('d', (c) => first(c).then(() => notSent(c))), /no outcome/);
  assert.equal(call.mock.callCount(), 0);

  const stop = new AbortController();
  const renamed = defineWorkflow({ name: 'a' }, (c) => c.runTransaction('renamed', call));
  await recover(idem, renamed, { signal: stop.signal, onError: () => stop.abort() });
  const error = await selectValue("SELECT error FROM idem.workflow_runs WHERE key = 'a'");
  assert.match(error, /step 1 is the transaction "first", but this run began the .* "renamed"/);
});

test('the lease is renewed until the timeout, which aborts the signal', async () => {
  const call = (_reference, signal) => once(signal, 'abort').then(() => 'late');
  const pay = defineWorkflow(
    { name: 'pay', lease: '0.3 s', timeout: '1 hour' },
    async (context) => {
      const running = context.callExternal('x', { call, idempotent: true });
      const isRenewed = "SELECT next_try_at > started_at + '0.45 s' FROM idem.workflow_runs";
      for (let poll = 0; !(await selectValue(isRenewed)); poll++) {
        assert.ok(poll < 6000, 'the lease was not renewed');
        await sleep(10);
      }
      psql(
        '-U',
        'postgres',
        '-c',
        "UPDATE idem.step_store SET started_at = now() - interval '1 h'",
      );
      return running;
    },
  );
  assert.equal(await idem.runWorkflow(pay, 'k'), 'late');
});

test('no step runs after a call in doubt, even from a catch', async (t) => {
  const release = t.mock.fn();
  const call = () => Promise.reject(new Error('socket closed'));
  const body = (context) =>
    context
      .callExternal('charge', { call, idempotent: true })
      .catch(() => context.runTransaction('release', release));
  assert.equal(await runToError('pay', body), 'socket closed');
  assert.equal(release.mock.callCount(), 0);
});

test('recovery continues after a call that never returns', async () => {
  const stop = new AbortController();
  const define = (call) =>
    defineWorkflow({ name: 'pay', lease: '0.3 s', timeout: '1 us' }, (context, key) =>
      context.callExternal('charge', { call: () => call(key), idempotent: true }),
    );
  const failing = define(() => Promise.reject(new Error('socket closed')));
  for (const key of ['hangs', 'returns']) await assert.rejects(idem.runWorkflow(failing, key, key));

  const pay = define((key) => (key === 'hangs' ? new Promise(() => {}) : Promise.resolve('paid')));
  const errors = [];
  const recovering = recover(idem, pay, { signal: stop.signal, onError: (e) => errors.push(e) });
  assert.equal(
    await idem.runWorkflow(pay, 'returns', 'returns').finally(() => stop.abort()),
    'paid',
  );
  await recovering;
  assert.match(errors[0].message, /timed out/);
});

test('a first step that committed, though its commit raised an error, is in doubt', async () => {
  const transaction = async (...args) => {
    await idem.driver.transaction(...args);
    throw new Error('connection lost');
  };
  const lossy = new idem.constructor({ ...idem.driver, transaction });
  const pay = defineWorkflow({ name: 'pay' }, first);
  await assert.rejects(lossy.runWorkflow(pay, 'k'), { status: 504 });
  assert.equal(await selectValue("SELECT state <> 'running' FROM idem.workflow_runs"), true);
});

test('any response that an operator stores is returned or thrown', async () => {
  const pay = defineWorkflow({ name: 'pay' }, (c) => first(c).then(() => assert.fail()));
  const runToResponse = async (key, response, status) => {
    await assert.rejects(idem.runWorkflow(pay, key), { status: 504 });
    await pool.query(
      `SELECT idem.complete(scope, key, $2, $3, attempt => attempt)
       FROM idem.workflow_runs WHERE key = $1`,
      [key, response, status],
    );
    return idem.runWorkflow(pay, key);
  };
  assert.equal(await runToResponse('text', 'paid by hand', 200), 'paid by hand');
  assert.equal(await runToResponse('empty', null, 200), null);
  await assert.rejects(runToResponse('declined', 'Fraud.', 402), new Declined('Fraud.'));
  await assert.rejects(runToResponse('array', '[1]', 410), { status: 410, message: '[1]' });
});

test('an Error that a Fastify route returns starts no run', async (t) => {
  const call = t.mock.fn();
  const reject = () => Object.assign(new Error('too much'), { statusCode: 400 });
  const { outside, workflow } = idempotency(idem, { caller: () => 'ann' });
  const app = fastify()
    .post('/outside', outside({ name: 'pay', call }, reject))
    .post('/workflow', workflow(defineWorkflow({ name: 'pay' }, call), reject));
  t.after(() => app.close());
  for (const url of ['/outside', '/workflow']) {
    const headers = { 'Idempotency-Key': 'k' };
    assert.equal((await app.inject({ method: 'POST', url, headers })).statusCode, 400);
  }
  assert.deepEqual([call.mock.callCount(), await selectValue('TABLE idem.keys')], [0, undefined]);
});

const abandonRun = () =>
  pool.query('SELECT idem.abandon(scope, key, attempt, forget => true) FROM idem.workflow_runs');

test('a former owner does not start the run again when its key is freed', async (t) => {
  const call = t.mock.fn(() => 'second charge');
  call.mock.mockImplementationOnce(() => abandonRun().then(() => 'first charge'));
  const pay = defineWorkflow({ name: 'pay', wait: '0.1 s' }, (context) =>
    context.callExternal('charge', { call, idempotent: true }),
  );
  await assert.rejects(idem.runWorkflow(pay, 'k'), { status: 504, condition: 'in_doubt' });
  assert.equal(call.mock.callCount(), 1);
});

test('a run is in doubt if the database fails after its call', async () => {
  const failingPool = new pg.Pool({ max: 1 });
  const setReadOnly = (client) => client.query('SET default_transaction_read_only = on');
  const call = () => setReadOnly(failingPool.on('connect', setReadOnly)).then(() => 'paid');
  const pay = defineWorkflow({ name: 'pay' }, (context) =>
    context.callExternal('charge', { call, idempotent: true }),
  );
  const running = fromPool(failingPool).runWorkflow(pay, 'k');
  await assert.rejects(
    running.finally(() => failingPool.end()),
    { name: 'WorkflowError', status: 504, condition: 'in_doubt' },
  );
});

test('a caller that strangers would share is rejected', async () => {
  const pay = defineWorkflow({ name: 'pay' }, first);
  for (const caller of [{ id: 1 }, 'user:undefined', null]) {
    await assert.rejects(idem.runWorkflow(pay, 'k', 1, { caller }), { condition: 'no_caller' });
  }
});

test('a one-call route continues with the decline that was stored first', async (t) => {
  const outsideCall = {
    name: 'pay',
    call: (_state, reference) =>
      pool.query("SELECT idem.resolve_step($1, declined => 'Returned.')", [reference]),
    inquire: t.mock.fn(),
    settle: t.mock.fn(() => Response.json({})),
    onFailure: t.mock.fn(),
  };
  const { outside } = idempotency(idem, { caller: () => 'ann' });
  const app = fastify().post(
    '/',
    outside(outsideCall, () => ({})),
  );
  t.after(() => app.close());
  const headers = { 'Idempotency-Key': 'k' };
  const response = await app.inject({ method: 'POST', url: '/', headers });
  assert.deepEqual([response.statusCode, response.json().detail], [402, 'Returned.']);
  const { settle, onFailure } = outsideCall;
  assert.deepEqual([settle.mock.callCount(), onFailure.mock.callCount()], [0, 1]);
});
