import { Readable } from 'node:stream';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { HttpError } from 'pg-idem';
import { idempotency } from 'pg-idem/hono';
import {
  idem,
  insertOrder,
  order,
  payOrder,
  payout,
  plainTransaction,
  port,
  preparePayment,
  strictOptions,
  topUp,
  userOf,
} from './shop.js';

const app = new Hono().use((c, next) => {
  c.set('user', userOf(c.req.path, c.req.header('Authorization')));
  return next();
});
const idempotent = idempotency(idem, { caller: (c) => c.get('user') });

async function createOrder(c, tx) {
  if (c.req.method === 'GET') return c.body(null, 204);
  const [status, headers, body] = await order(
    tx,
    (await c.req.json()).note,
    c.req.header('X-Then'),
  );
  if (body?.id) return c.json(body, status, headers);
  return c.body(body instanceof Readable ? Readable.toWeb(body) : body, status, headers);
}

app.on(['POST', 'PUT', 'GET'], ['/orders/*', '/open/orders'], idempotent(createOrder));
app.post('/strict/orders', idempotent(createOrder, strictOptions));
app.post('/plain/orders', (c) => plainTransaction((tx) => createOrder(c, tx)));

const measure = idempotent(async (c, tx) => {
  const { size } = (await c.req.parseBody()).file ?? (await c.req.blob());
  await insertOrder(tx, 'bytes');
  return c.json({ size }, 201);
});
app.on('POST', ['/raw', '/uploads'], measure);

app.post('/webhooks', async (c) => {
  const { id } = await c.req.json();
  await idem.once('webhook', id, (tx) => order(tx, 'event', c.req.header('X-Then')));
  return c.body(null);
});

app.post(
  '/payments',
  idempotent.workflow(payOrder, (c) => c.req.json()),
);

const readPayment = async (c, tx) => preparePayment(tx, await c.req.json());
app.post('/top-ups', idempotent.outside(topUp, readPayment));
app.post('/payouts', idempotent.outside(payout, readPayment));

app.onError((error) => (error instanceof HttpError ? error : new HttpError(500, '')).toResponse());

serve({ fetch: app.fetch, port, hostname: '127.0.0.1' });
