// Hono's and Fastify's own middleware and default error handlers.
import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import fastify from 'fastify';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { requestId } from 'hono/request-id';
import * as onFastify from 'pg-idem/fastify';
import * as onHono from 'pg-idem/hono';
import { reset } from 'pg-idem/testing';
import { useDatabase } from './databases.js';

useDatabase('node_frameworks');
const { idem, pool } = await import('./pg/db.js');
after(() => pool.end());
beforeEach(() => reset(idem));

const options = { caller: () => 7 };
const idempotent = onHono.idempotency(idem, options);
const raiseSql = (sqlstate) =>
  `DO $$BEGIN RAISE 'secret_table' USING ERRCODE = '${sqlstate}'; END$$`;
const post = (app, body, headers) =>
  app.request('/', { method: 'POST', body, headers: { 'Idempotency-Key': 'k', ...headers } });

function createUpload(content) {
  const form = new FormData();
  form.set('file', new Blob([content]), 'a.txt');
  return form;
}

const encodings = { multipart: createUpload, urlencoded: (note) => new URLSearchParams({ note }) };
for (const method of ['formData', 'parseBody', 'text', 'blob']) {
  for (const [encoding, createBody] of Object.entries(encodings)) {
    test(`Hono compares a ${encoding} form that ${method}() has read`, async () => {
      const app = new Hono().post(
        '/',
        (c, next) => c.req[method]().then(next),
        idempotent(async (c) => c.json([...(await c.req.formData()).keys()].length, 201)),
      );
      const statuses = [];
      for (const note of ['tea', 'tea', 'coffee'])
        statuses.push((await post(app, createBody(note))).status);
      assert.deepEqual(statuses, [201, 201, 422]);
    });
  }
}

test("each response of Hono has the headers of its own request's middleware", async () => {
  const app = new Hono().post(
    '/',
    requestId(),
    cors({ origin: (origin) => origin }),
    idempotent(async (c) => {
      c.header('Location', '/1');
      return c.json({}, 201);
    }),
  );
  for (const [id, body, status, location] of [
    ['first', 'a', 201, '/1'],
    ['second', 'a', 201, '/1'],
    ['third', 'b', 422, null],
  ]) {
    const response = await post(app, body, { 'X-Request-Id': id, Origin: `http://${id}.test` });
    const names = ['X-Request-Id', 'Access-Control-Allow-Origin', 'Location'];
    assert.deepEqual(
      [response.status, ...names.map((name) => response.headers.get(name))],
      [status, id, `http://${id}.test`, location],
    );
  }
});

test("Hono's default error handler uses the status, and the headers of a handler that threw", async () => {
  const pay = idempotent(async (c, tx) => {
    c.header('Retry-After', '60');
    await tx.query(raiseSql('23I10'));
  });
  const response = await post(new Hono().post('/', requestId(), pay), '', { 'X-Request-Id': 'id' });
  const { status, headers } = response;
  assert.deepEqual(
    [status, (await response.json()).code, headers.get('Retry-After'), headers.get('X-Request-Id')],
    [402, 'insufficient_funds', '60', 'id'],
  );
});

test('in Hono, a response that was not committed leaves no header', async () => {
  const pay = idempotent(async (c, tx) => {
    c.header('Location', '/1');
    await tx.query(raiseSql('23I10')).catch(() => {});
    return c.json({}, 201);
  });
  const app = new Hono().onError((_error, c) => c.text('failed', 500)).post('/', pay);
  const { status, headers } = await post(app, '');
  assert.deepEqual([status, headers.get('Location')], [500, null]);
});

test("Fastify's default error handler does not send the server's message", async () => {
  const raise = (request, _reply, tx) => tx.query(raiseSql(request.params.sqlstate));
  const app = fastify().post('/:sqlstate', onFastify.idempotency(idem, options)(raise));
  for (const [sqlstate, status] of Object.entries({ '23I03': 409, '23I05': 500, 42501: 500 })) {
    const headers = { 'Idempotency-Key': 'k' };
    const { statusCode, body } = await app.inject({ method: 'POST', url: `/${sqlstate}`, headers });
    assert.deepEqual([statusCode, body.includes('secret_table')], [status, false]);
  }
});

// Without cors(), which creates c.res, Hono does not copy earlier headers onto the response.
test('Hono does not store the request id', async () => {
  const createOrder = idempotent(async (c) => c.json({}, 201));
  const app = new Hono().post('/', requestId(), createOrder);
  for (const id of ['first', 'second']) {
    const { headers } = await post(app, '', { 'X-Request-Id': id });
    assert.equal(headers.get('X-Request-Id'), id);
  }
});
