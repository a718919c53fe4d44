import fastify from 'fastify';
import { idempotency } from 'pg-idem/fastify';
import { idem } from './db.js';

export const app = fastify();
const signIn = async (request) => {
  request.user = { id: request.headers.user };
};

const idempotent = idempotency(idem, { caller: (request) => request.user.id });

async function createOrder(request, reply, tx) {
  reply.code(201);
  return tx.order.create({ data: { note: request.body.note } });
}

app.post('/orders', { preHandler: signIn }, idempotent(createOrder));
