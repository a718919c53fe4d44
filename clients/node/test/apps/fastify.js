import multipart from '@fastify/multipart';
import fastify from 'fastify';
import { HttpError } from 'pg-idem';
import { idempotency } from 'pg-idem/fastify';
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

const app = fastify({ bodyLimit: 4_000_000 }).register(multipart);
app.addContentTypeParser(
  'application/octet-stream',
  { parseAs: 'buffer' },
  async (_, body) => body,
);
app.addHook('preHandler', async (request) => {
  request.user = userOf(request.url, request.headers.authorization);
});
const idempotent = idempotency(idem, { caller: (request) => request.user });

const insert = (request, tx) => order(tx, request.body.note, request.headers['x-then']);

const answer = (reply, [status, headers, body]) => reply.code(status).headers(headers).send(body);

const createOrder = async (request, reply, tx) => answer(reply, await insert(request, tx));

for (const url of ['/orders', '/orders/*', '/open/orders']) {
  app.route({ method: ['POST', 'PUT'], url, handler: idempotent(createOrder) });
}
app.get(
  '/orders',
  idempotent((_request, reply) => reply.code(204).send()),
);
app.post('/strict/orders', idempotent(createOrder, strictOptions));
app.post('/plain/orders', async (request, reply) =>
  answer(reply, await plainTransaction((tx) => insert(request, tx))),
);

const measure = idempotent(async (request, reply, tx) => {
  const bytes = request.isMultipart() ? await (await request.file()).toBuffer() : request.body;
  await insertOrder(tx, 'bytes');
  reply.code(201);
  return { size: bytes?.length ?? 0 };
});
app.post('/raw', measure);
app.post('/uploads', measure);

app.post('/webhooks', async ({ body, headers }) => {
  await idem.once('webhook', body.id, (tx) => order(tx, 'event', headers['x-then']));
});

app.post(
  '/payments',
  idempotent.workflow(payOrder, ({ body }) => body),
);
app.post(
  '/top-ups',
  idempotent.outside(topUp, ({ body }, _reply, tx) => preparePayment(tx, body)),
);
app.post(
  '/payouts',
  idempotent.outside(payout, ({ body }, _reply, tx) => preparePayment(tx, body)),
);

app.setErrorHandler((error, _request, reply) => {
  if (!(error instanceof HttpError)) throw error;
  reply.code(error.status).type('application/problem+json').send(error.toJSON());
});

await app.listen({ port, host: '127.0.0.1' });
