import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import { Db, migrate } from '../src/db.ts';
import { openShop } from '../src/shop.ts';
import { Customer, close, db, shop, statuses, superuser, superuserUrl, times } from './harness.ts';

let customer: Customer;
beforeEach(async () => {
  customer = await Customer.arrive();
});
after(close);

const newCard = (key: string, label = 'Travel') =>
  customer.json('POST', '/api/cards', { 'Idempotency-Key': key }, { label });

const countCards = async () =>
  (await db.all`SELECT FROM cards WHERE customer = ${customer.id}`).length;

const readTag = async () => (await customer.send('GET', '/api/profile')).headers.get('ETag') ?? '';

const save = (headers: Record<string, string>, name = 'New') =>
  customer.json('PUT', '/api/profile', headers, { name, email: 'new@example.com' });

test('twins of a card request wait for its replay, and use no quota', async () => {
  assert.deepEqual(statuses(await times(8, () => newCard('k'))), Array(8).fill(201));
  assert.equal(await countCards(), 1);
  assert.equal((await newCard('k', 'Other')).status, 422);
  assert.deepEqual(statuses(await times(2, (n) => newCard(`k${n}`))), [201, 201]);
  assert.equal((await newCard('k')).status, 201);
});

test('429 after three cards, and the refusal is not kept', async () => {
  assert.deepEqual(statuses(await times(5, (n) => newCard(`k${n}`))), [201, 201, 201, 429, 429]);
  assert.equal(await countCards(), 3);
  assert.ok(Number((await newCard('k')).headers.get('Retry-After')) > 86_000);
  await db.one`SELECT idem.reset_limit('new card', ${`customer:${customer.id}`})`;
  assert.equal((await newCard('k')).status, 201);
});

test('400 for text that is empty, too long or cannot be stored, and 413 for a huge body', async () => {
  for (const label of [' ', 'x'.repeat(201), 'a\0b', 'a\ud800']) {
    assert.equal((await newCard('k', label)).status, 400);
  }
  assert.equal((await newCard('k', 'x'.repeat(20_000))).status, 413);
});

test('200 and the new ETag for the current one, and then 412', async () => {
  const tag = await readTag();
  const saved = await save({ 'If-Match': tag });
  assert.equal(saved.status, 200);
  assert.equal(saved.headers.get('ETag'), await readTag());
  assert.equal((await save({ 'If-Match': tag }, 'Stale')).status, 412);
  assert.equal(JSON.parse(await customer.read('/api/profile')).name, 'New');
});

test('of racing edits with one ETag, one is saved', async () => {
  const tag = await readTag();
  const responses = await times(5, (n) => save({ 'If-Match': tag }, `Name ${n}`));
  assert.deepEqual(statuses(responses), [200, 412, 412, 412, 412]);
});

test('428 without If-Match, and 400 for a malformed one', async () => {
  assert.equal((await save({})).status, 428);
  assert.equal((await save({ 'If-Match': 'no quotes' })).status, 400);
  assert.equal(JSON.parse(await customer.read('/api/profile')).name, 'Guest');
});

test("401 without a session, and 403 for another site's form", async () => {
  assert.equal((await fetch(`${shop.url}/api/profile`)).status, 401);
  const form = new URLSearchParams({ product: 'mug' });
  const response = await customer.send('POST', '/cart', { Origin: 'null' }, form);
  assert.equal(response.status, 403);
});

test('the shop listens on loopback, as a role that cannot get round the guards', async () => {
  assert.equal(new URL(shop.url).hostname, '127.0.0.1');
  assert.deepEqual(await db.one`SHOW is_superuser`, { is_superuser: 'off' });
  await assert.rejects(db.all`TABLE login`, { code: '42501' });
  await assert.rejects(db.all`SELECT idem.remove_ledger('payments')`, { code: '42501' });
});

test('a transaction that loses its connection fails, and the shop goes on', async (t) => {
  t.mock.method(console, 'error', () => {});
  const doomed = db.transaction((tx) => tx.all`SELECT pg_terminate_backend(pg_backend_pid())`);
  await assert.rejects(doomed, { code: '57P01' });
  assert.equal((await newCard('k')).status, 201);
});

test('more shops, on this database and another, lock nobody out', async () => {
  await newCard('k');
  const login = await migrate(superuserUrl);
  await superuser.all`CREATE DATABASE another_shop`;
  const another = new URL('/another_shop', superuserUrl).href;
  const shops = await Promise.all([superuserUrl, another, another].map((url) => openShop(url, 0)));
  for (const { url, close } of shops) {
    assert.equal((await fetch(url)).status, 200);
    await close();
  }
  const newConnection = new Db(login, 1);
  await newConnection.one`SELECT FROM cards WHERE customer = ${customer.id}`.finally(
    newConnection.close,
  );
});

test('the retry of a save that got through is no conflict', async () => {
  const tag = await readTag();
  const [first, again] = [await save({ 'If-Match': tag }), await save({ 'If-Match': tag })];
  assert.deepEqual([again.status, again.headers.get('ETag')], [200, first.headers.get('ETag')]);
});

test("a refusal is in words for the customer, not in the validator's", async () => {
  const profile = (body: unknown) =>
    customer.json('PUT', '/api/profile', { 'If-Match': '*' }, body);
  const refusals = [
    [newCard('k', ' '), 'Enter a label, on one line of up to 200 characters.'],
    [customer.topUp(100_001), 'Enter an amount from €0.01 to €1,000.'],
    [customer.topUp(0.5), 'Enter an amount from €0.01 to €1,000.'],
    [profile({ name: 'Ann', email: 'a@b' }), 'Enter an email address, such as ann@example.com.'],
    [profile({ name: 'Ann', email: 'a@b.org', more: 1 }), 'The request is not valid.'],
    [profile('{'), 'The request is not valid.'],
  ] as const;
  for (const [response, detail] of refusals) {
    const problem = await (await response).json();
    assert.deepEqual([problem.status, problem.detail], [400, detail]);
  }
});
