import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import express from 'express';
import multer from 'multer';
import { HttpError } from 'pg-idem';
import { idempotency } from 'pg-idem/express';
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

const app = express().use(express.json(), express.raw(), (req, _res, next) => {
  req.user = userOf(req.path, req.get('Authorization'));
  next();
});
const idempotent = idempotency(idem, { caller: (req) => req.user });

const insert = (req, tx) => order(tx, req.body.note, req.get('X-Then'));

function answer(res, [status, headers, body]) {
  res.status(status).set(headers);
  return body instanceof Readable ? pipeline(body, res) : res.send(body);
}

const createOrder = async (req, res, tx) => answer(res, await insert(req, tx));

app.get(
  '/orders',
  idempotent((_req, res) => res.sendStatus(204)),
);
app.all(['/orders{/*rest}', '/open/orders'], idempotent(createOrder));
app.post('/strict/orders', idempotent(createOrder, strictOptions));
app.post('/plain/orders', async (req, res) =>
  answer(res, await plainTransaction((tx) => insert(req, tx))),
);

const measure = idempotent(async (req, res, tx) => {
  await insertOrder(tx, 'bytes');
  res.status(201).json({ size: req.file?.size ?? req.body?.length ?? 0 });
});
app.post('/raw', measure);
app.post('/uploads', multer().single('file'), measure);

app.post('/webhooks', async (req, res) => {
  await idem.once('webhook', req.body.id, (tx) => order(tx, 'event', req.get('X-Then')));
  res.sendStatus(200);
});

app.post(
  '/payments',
  idempotent.workflow(payOrder, (req) => req.body),
);
app.post(
  '/top-ups',
  idempotent.outside(topUp, (req, _res, tx) => preparePayment(tx, req.body)),
);
app.post(
  '/payouts',
  idempotent.outside(payout, (req, _res, tx) => preparePayment(tx, req.body)),
);

app.use((error, _req, res, next) => {
  if (!(error instanceof HttpError)) return next(error);
  res.status(error.status).type('application/problem+json').json(error);
});

app.listen(port, '127.0.0.1');
