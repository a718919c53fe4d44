// The ways of writing an Express or Fastify handler that the common suite does not try.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { after, beforeEach, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import compression from 'compression';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { HttpError } from 'pg-idem';
import * as onExpress from 'pg-idem/express';
import * as onFastify from 'pg-idem/fastify';
import * as onHono from 'pg-idem/hono';
import { reset } from 'pg-idem/testing';
import { psql, useDatabase } from './databases.js';

useDatabase('node_handlers');
psql('-c', 'CREATE TABLE writes (n serial)');
const { idem, pool } = await import('./pg/db.js');
after(() => pool.end());
beforeEach(() => reset(idem));

const write = (tx) => tx.query('INSERT INTO writes DEFAULT VALUES');
const writes = async () => (await pool.query('TABLE writes')).rowCount;
const caller = () => 7;

const poster = (server) => (init) =>
  fetch(`http://127.0.0.1:${server.address().port}/`, {
    method: 'POST',
    headers: { 'Idempotency-Key': 'k' },
    ...init,
  });

async function withExpress(t, handler, options) {
  const app = express()
    .set('env', 'test')
    .use(compression({ threshold: 0 }), (_req, res, next) => {
      res.set('Request-Id', randomUUID());
      next();
    });
  const server = app
    .post('/', onExpress.idempotency(idem, { caller })(handler, options))
    .listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return poster(server);
}

async function withFastify(t, handler, options) {
  const app = fastify({ forceCloseConnections: true })
    .addHook('onRequest', async (_request, reply) => void reply.header('Request-Id', randomUUID()))
    .addHook('onSend', (_request, _reply, payload) => sleep(1, payload))
    .post('/', onFastify.idempotency(idem, { caller })(handler, options));
  t.after(() => app.close());
  await app.listen({ port: 0, host: '127.0.0.1' });
  return poster(app.server);
}

const answers = {
  'a callback': [withExpress, (_req, res) => void setTimeout(() => res.send('ok'))],
  'writeHead and write': [
    withExpress,
    (_req, res) => res.writeHead(200, 'OK', ['A', '1']).end('6f6b', 'hex'),
  ],
  sendFile: [
    withExpress,
    (_req, res) => res.sendFile('databases.js', { root: '.' }),
    readFileSync('databases.js', 'utf8'),
  ],
  'a returned value': [withFastify, () => 'ok'],
  'send without return': [withFastify, (_request, reply) => void reply.send('ok')],
  'a returned reply': [withFastify, (_request, reply) => reply.send('ok')],
  'a hijacked reply': [withFastify, (_request, reply) => void reply.hijack().raw.end('ok')],
};

for (const [name, [serve, answer, expected = 'ok']] of Object.entries(answers)) {
  test(`${name} is replayed, with this request's own id`, async (t) => {
    const post = await serve(t, async (request, response, tx) => {
      await write(tx);
      return answer(request, response);
    });
    const [first, again] = [await post(), await post()];
    assert.deepEqual([await first.text(), await again.text()], [expected, expected]);
    assert.equal(again.headers.get('Idempotent-Replayed'), 'true');
    assert.equal(
      new Set([null, ...[first, again].map(({ headers }) => headers.get('Request-Id'))]).size,
      3,
    );
    assert.equal(await writes(), 1);
  });
}

for (const serve of [withExpress, withFastify]) {
  test(`${serve.name}: a write after the answer commits with it, and an error after it undoes both`, async (t) => {
    let fails = true;
    const post = await serve(t, async (_request, response, tx) => {
      response.status(201).header('Location', '/1').send('ok');
      await sleep(20);
      await write(tx);
      if (fails) throw new Error('late');
    });
    const failed = await post();
    assert.deepEqual(
      [failed.status, failed.headers.has('Location'), failed.headers.has('Request-Id')],
      [500, false, true],
    );
    fails = false;
    assert.deepEqual([(await post()).status, await writes()], [201, 1]);
  });

  test(`${serve.name}: a caller that is no id is refused`, async (t) => {
    for (const id of [
      undefined,
      null,
      '',
      {},
      `user:${undefined}`,
      `user:${{}}`,
      `user:${null}`,
      `${undefined}/7`,
      'user:',
      Number.NaN,
      false,
    ]) {
      const post = await serve(t, (_request, response) => response.send('ran'), {
        caller: () => id,
      });
      assert.equal((await post()).status, 401, String(id));
    }
  });

  test(`${serve.name}: a client that leaves in mid-stream frees the key`, async (t) => {
    const leave = new AbortController();
    const post = await serve(
      t,
      async (_request, response, tx) => {
        await write(tx);
        if (leave.signal.aborted) return response.send('ok');
        leave.abort();
        const endless = new PassThrough();
        return response.raw ? response.send(endless) : void endless.pipe(response);
      },
      { wait: '1 minute' },
    );
    await assert.rejects(post({ signal: leave.signal }));
    assert.deepEqual([await (await post()).text(), await writes()], ['ok', 1]);
  });
}

test('an Error that Fastify is sent rolls back, though its status is one that is kept', async (t) => {
  for (const raise of [(reply, error) => reply.send(error), (_reply, error) => error]) {
    const post = await withFastify(t, async (_request, reply, tx) => {
      await write(tx);
      return raise(reply, new HttpError(402, 'No funds.'));
    });
    assert.deepEqual([(await post()).status, await writes()], [402, 0]);
  }
});

/** Posts to a Fastify application, whose route is given the package's wrapper. */
async function fastifyWith(t, app, route) {
  app.post('/', route(onFastify.idempotency(idem, { caller })));
  t.after(() => app.close());
  await app.listen({ port: 0, host: '127.0.0.1' });
  return poster(app.server);
}

test("a replay does not go through Fastify's onSend hooks a second time", async (t) => {
  const app = fastify().addHook('onSend', async (_request, _reply, body) => `{"data":${body}}`);
  const post = await fastifyWith(t, app, (idempotent) => idempotent(() => ({ id: 1 })));
  for (let n = 0; n < 2; n++) assert.equal(await (await post()).text(), '{"data":{"id":1}}');
});

test("an answer that is in Fastify's hooks when its handler fails is never sent", async (t) => {
  const app = fastify()
    .addHook('onSend', (_request, _reply, body) => sleep(body === 'ok' ? 200 : 0, body))
    .setErrorHandler((_error, _request, reply) => sleep(400).then(() => reply.code(500).send()));
  const post = await fastifyWith(t, app, (idempotent) =>
    idempotent(async (_request, reply, tx) => {
      await write(tx);
      reply.send('ok');
      throw new Error('late');
    }),
  );
  assert.deepEqual([(await post()).status, await writes()], [500, 0]);
});

test("no outside call is made for a request that is refused in the framework's own way", async (t) => {
  const call = { name: 'pay', call: t.mock.fn(), settle: async () => Response.json('paid') };

  const refuse = (_request, reply) => reply.code(400) && { error: 'too much' };
  const post = await fastifyWith(t, fastify(), ({ outside }) => outside(call, refuse));
  assert.deepEqual(await (await post()).json(), { error: 'too much' });

  const showForm = (_req, res) => res.sendFile('databases.js', { root: '.' });
  const server = express()
    .post('/', onExpress.idempotency(idem, { caller }).outside(call, showForm))
    .listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  assert.equal(await (await poster(server)()).text(), readFileSync('databases.js', 'utf8'));

  const hono = new Hono().post(
    '/',
    onHono.idempotency(idem, { caller }).outside(call, (c) => c.text('too much', 400)),
  );
  const headers = { 'Idempotency-Key': 'k' };
  assert.equal((await hono.request('/', { method: 'POST', headers })).status, 400);
  assert.equal(call.call.mock.callCount(), 0);
});

test('a body that no parser read is compared, and is still there for the handler', async (t) => {
  const post = await withExpress(t, async (req, res) => res.json((await buffer(req)).length));
  assert.equal(await (await post({ body: 'x'.repeat(3e6) })).json(), 3e6);
  assert.equal((await post({ body: 'y'.repeat(3e6) })).status, 422);
  assert.equal((await post({ body: Buffer.alloc(33 << 20) })).status, 413);
});

test('a response without end is refused before it fills the memory', async (t) => {
  const post = await withExpress(t, (_req, res) => {
    while (res.write(Buffer.alloc(1 << 20)));
  });
  assert.equal((await post()).status, 500);
});
