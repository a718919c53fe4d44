// Puts the shop together with its fake bank and mail service.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { serve } from '@hono/node-server';
import { serveStatic } from '@hono/node-server/serve-static';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { csrf } from 'hono/csrf';
import { secureHeaders } from 'hono/secure-headers';
import { recover, work } from 'pg-idem';
import { idempotency } from 'pg-idem/hono';
import { Bank } from './bank.ts';
import { Db, migrate } from './db.ts';
import { definePayOrder, defineTopUp } from './debits.ts';
import { FakeBank } from './fakes/bank.ts';
import { FakeMailServer } from './fakes/mailer.ts';
import { answerError, Problem, type SignedIn } from './http.ts';
import { createMailConsumer } from './outbox.ts';
import { cards } from './routes/cards.ts';
import { catalogue } from './routes/catalogue.ts';
import { checkout } from './routes/checkout.ts';
import { orders } from './routes/orders.ts';
import { profile } from './routes/profile.ts';
import { reconciliation } from './routes/reconciliation.ts';
import { topUps } from './routes/top-ups.ts';
import { wallet } from './routes/wallet.ts';
import { webhook } from './routes/webhook.ts';
import { session } from './session.ts';

// With no referrer at all, a form's Origin would be "null", and csrf() could not check it.
const headers = {
  contentSecurityPolicy: { defaultSrc: ["'self'"] },
  referrerPolicy: 'same-origin',
};

export async function openShop(superuserUrl: string, port: number) {
  const databaseUrl = await migrate(superuserUrl);
  const db = new Db(databaseUrl, 10);
  const fakeBank = new FakeBank(db);
  const mailServer = new FakeMailServer();
  const mailConsumer = createMailConsumer(await mailServer.listen());
  const bank = new Bank(db, databaseUrl);
  const topUp = defineTopUp(bank);
  const payOrder = definePayOrder(bank);
  const idempotent = idempotency(db.idem, { caller: (c: Context<SignedIn>) => c.get('customer') });

  const app = new Hono()
    .onError(answerError)
    .notFound((c) => answerError(new Problem(404, 'There is no such page.'), c))
    .use(secureHeaders(headers))
    .use(bodyLimit({ maxSize: 16_384 }))
    .get('/public/*', serveStatic({ root: `${import.meta.dirname}/..` }))
    .route('/bank', fakeBank.app)
    .route('/', webhook(db, fakeBank.secret))
    // Everything below is for a customer.
    .use(csrf(), session(db))
    .route('/', catalogue(db))
    .route('/', checkout(db))
    .route('/', orders(db, payOrder))
    .route('/', wallet(db))
    .route('/', topUps(idempotent, topUp))
    .route('/', cards(idempotent))
    .route('/', profile(db))
    .route('/', reconciliation(db, bank));

  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port });
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  fakeBank.shopUrl = url;
  bank.url = `${url}/bank`;

  // Any number of these may run, in any process: idem gives each key or message to one of them.
  const closing = new AbortController();
  const options = {
    signal: closing.signal,
    pollMs: 200,
    onError: (error: unknown) => console.warn(`A worker will try again: ${error}`),
  };
  const workers = [
    recover(db.idem, topUp, options),
    recover(db.idem, payOrder, options),
    work(db.idem, mailConsumer, { ...options, concurrency: 4 }),
  ];

  async function close() {
    closing.abort();
    await Promise.all(workers);
    await once(server.close(), 'close');
    await Promise.all([bank.close(), db.close(), mailServer.close()]);
  }
  return { url, db, bank, fakeBank, mailServer, close };
}
