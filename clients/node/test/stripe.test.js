// The manual's Stripe example, with the official package and a fake of its API on loopback.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, beforeEach, test } from 'node:test';
import pg from 'pg';
import { Declined, defineWorkflow, recover } from 'pg-idem';
import { fromPool } from 'pg-idem/pg';
import Stripe from 'stripe';
import { useDatabase } from './databases.js';
import { chargeCard } from './stripe/charge.js';

useDatabase('node_stripe');
const pool = new pg.Pool();
const idem = fromPool(pool);

// Each request takes the next fault. As in Stripe, a key's first result is replayed.
const fake = { faults: [], intents: new Map(), keys: [] };
const server = createServer((request, response) => {
  const send = (status, body) => response.writeHead(status).end(JSON.stringify(body));
  const key = request.headers['idempotency-key'];
  const fault = fake.faults.shift();
  fake.keys.push(key);
  if (fault === 'rate limit') return send(429, { error: { message: 'Too many requests.' } });
  if (fault === 'decline')
    return send(402, { error: { type: 'card_error', message: 'Declined.' } });
  if (!fake.intents.has(key)) {
    fake.intents.set(key, { id: `pi_${fake.intents.size + 1}`, status: fault ?? 'succeeded' });
  }
  if (fault === 'succeeded') return send(502, { error: { type: 'api_error' } });
  send(200, fake.intents.get(key));
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const { port } = server.address();
const stripe = new Stripe('sk_test_fake', { host: '127.0.0.1', port, protocol: 'http' });

after(() => Promise.all([pool.end(), server.close().closeAllConnections()]));
beforeEach(async () => {
  Object.assign(fake, { intents: new Map(), keys: [] });
  await pool.query('SELECT idem.reset()');
});

const pay = defineWorkflow({ name: 'pay' }, (context, payment) =>
  chargeCard(context, stripe, payment),
);
const run = () => idem.runWorkflow(pay, 'k', { amount: 900, currency: 'eur' });

async function runWithRecovery() {
  const stop = new AbortController();
  const recovering = recover(idem, pay, { signal: stop.signal, pollMs: 10, onError() {} });
  return run().finally(() => stop.abort() ?? recovering);
}

test('a card error is a decline', async () => {
  fake.faults = ['decline'];
  await assert.rejects(run(), new Declined('Declined.'));
  await assert.rejects(run(), new Declined('Declined.'));
  assert.equal(fake.keys.length, 1);
});

test('after a rate limit and a lost response, one key makes one payment', async () => {
  fake.faults = ['rate limit', 'succeeded'];
  await assert.rejects(run(), { status: 504 });
  assert.equal(await runWithRecovery(), 'pi_1');
  assert.deepEqual([fake.keys, fake.intents.size], [Array(3).fill(fake.keys[0]), 1]);
});

test('a payment that is still processing waits for its webhook', async () => {
  fake.faults = ['processing'];
  await assert.rejects(run(), { status: 504 });
  await pool.query(`SELECT idem.resolve_step($1, '"pi_1"')`, [fake.keys[0]]);
  assert.equal(await runWithRecovery(), 'pi_1');
});
