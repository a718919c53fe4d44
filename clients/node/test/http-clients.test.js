// Stock HTTP clients against a route with default options.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { after, test } from 'node:test';
import axios from 'axios';
import axiosRetry from 'axios-retry';
import express from 'express';
import got from 'got';
import ky from 'ky';
import pg from 'pg';
import { HttpError } from 'pg-idem';
import { idempotency } from 'pg-idem/express';
import { fromPool } from 'pg-idem/pg';
import Stripe from 'stripe';
import { psql, useDatabase } from './databases.js';

useDatabase('node_http_clients');
psql('-c', 'CREATE TABLE orders (id serial, key text)');
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 2 });
const idem = fromPool(pool);

// The handler of a "slow" order emits "start KEY", and stays uncommitted until resume(KEY).
// Each poll of a waiting duplicate emits "poll KEY". Each test has its own keys.
const events = new EventEmitter();
const resumedKeys = new Set();
const query = idem.query.bind(idem);
idem.query = (statement) =>
  query(statement).finally(
    () => statement.text.includes('peek') && events.emit(`poll ${statement.values[1]}`),
  );

function resume(key) {
  resumedKeys.add(key);
  events.emit(`resume ${key}`);
}

async function createOrder(req, res, tx) {
  const key = req.get('Idempotency-Key');
  const { rows } = await tx.query('INSERT INTO orders (key) VALUES ($1) RETURNING id', [key]);
  events.emit(`start ${key}`);
  if (req.body.description === 'slow' && !resumedKeys.has(key)) await once(events, `resume ${key}`);
  if (req.body.description === 'unpaid') await tx.query(`DO $$BEGIN RAISE SQLSTATE '23I10'; END$$`);
  res.status(201).json(rows[0]);
}

const idempotent = idempotency(idem, { caller: () => 'user:1' });
const server = express()
  .use(express.json(), express.urlencoded())
  .post('/v1/customers', idempotent(createOrder))
  .post('/short-wait', idempotent(createOrder, { wait: '200 ms' }))
  .post('/long-wait', idempotent(createOrder, { wait: '1 minute' }))
  .use((error, _req, res, next) => {
    if (!(error instanceof HttpError)) return next(error);
    res.status(error.status).type('application/problem+json').json(error);
  })
  .listen(0, '127.0.0.1');
await once(server, 'listening');
after(() => {
  server.close().closeAllConnections();
  return pool.end();
});

const { port } = server.address();
const url = `http://127.0.0.1:${port}/v1/customers`;
const json = { description: 'slow' };
const timeout = 500;
const stripe = new Stripe('sk_test_1', {
  host: '127.0.0.1',
  port,
  protocol: 'http',
  telemetry: false,
});

// Each is configured only to retry a POST after a timeout. None but Stripe's retries a 409.
const clients = {
  got: (headers) =>
    got
      .post(url, {
        json,
        headers,
        timeout: { request: timeout },
        retry: { limit: 5, methods: ['POST'] },
      })
      .json(),
  ky: (headers) =>
    ky
      .post(url, {
        json,
        headers,
        timeout,
        retry: { limit: 5, methods: ['post'], retryOnTimeout: true },
      })
      .json(),
  async 'axios-retry'(headers) {
    const client = axios.create({ proxy: false, timeout });
    const retryCondition = (error) => error.code === 'ECONNABORTED';
    axiosRetry(client, { retries: 100, shouldResetTimeout: true, retryCondition });
    return (await client.post(url, json, { headers })).data;
  },
  stripe: ({ 'Idempotency-Key': idempotencyKey }) =>
    stripe.customers.create(json, { idempotencyKey, timeout, maxNetworkRetries: 5 }),
};

for (const [name, sendOrder] of Object.entries(clients)) {
  test(`${name}: the retry after a timeout gets the order`, async (t) => {
    t.after(() => resume(name));
    events.once(`poll ${name}`, () => resume(name));
    const order = await sendOrder({ 'Idempotency-Key': name });
    const { rows } = await pool.query('SELECT id FROM orders WHERE key = $1', [name]);
    assert.deepEqual(rows, [{ ...order }]);
  });
}

test("Stripe's SDK throws for the server's problems and for the package's", async () => {
  const create = (description, idempotencyKey) =>
    stripe.customers.create({ description }, { idempotencyKey });
  await create('tea', 'k');
  await assert.rejects(create('coffee', 'k'), { statusCode: 422, code: 'mismatch' });
  await assert.rejects(create('unpaid', 'k2'), { statusCode: 402, code: 'insufficient_funds' });
});

function post(target, key, description) {
  const headers = { 'Idempotency-Key': key };
  const body = new URLSearchParams({ description });
  return fetch(new URL(target, url), { method: 'POST', headers, body });
}

test('waiting duplicates leave the pool to other requests', async (t) => {
  t.after(() => resume('pool'));
  const original = post('/long-wait', 'pool', 'slow');
  await once(events, 'start pool');
  const duplicates = Array.from({ length: 10 }, () => post('/long-wait', 'pool', 'slow'));
  await once(events, 'poll pool');
  assert.equal((await post(url, 'another', 'tea')).status, 201);
  resume('pool');
  const responses = await Promise.all([original, ...duplicates]);
  assert.deepEqual(new Set(responses.map(({ status }) => status)), new Set([201]));
});

test('a duplicate gets 409 when its wait is over', async () => {
  const original = post('/short-wait', 'expiry', 'slow');
  await once(events, 'start expiry');
  const startTime = performance.now();
  const { status } = await post('/short-wait', 'expiry', 'slow');
  const elapsedMs = performance.now() - startTime;
  resume('expiry');
  assert.deepEqual([status, (await original).status], [409, 201]);
  assert.ok(elapsedMs >= 200);
});

test('a duplicate has one deadline, although each poll finds the key released', async (t) => {
  t.after(() => resume('reclaimed'));
  // As if another duplicate claimed the key between each poll and the next claim.
  t.mock.method(idem, 'query', async (statement) =>
    statement.text.includes('peek') ? [{ outcome: 'unknown' }] : query(statement),
  );
  const original = post('/short-wait', 'reclaimed', 'slow');
  await once(events, 'start reclaimed');
  const { status } = await post('/short-wait', 'reclaimed', 'slow');
  resume('reclaimed');
  assert.deepEqual([status, (await original).status], [409, 201]);
});
