import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import { openShop } from '../src/shop.ts';
import {
  Customer,
  close,
  db,
  eventually,
  fakeBank,
  shop,
  statuses,
  superuser,
  superuserUrl,
  times,
} from './harness.ts';

let customer: Customer;
beforeEach(async () => {
  customer = await Customer.arrive();
  fakeBank.faults = ['none'];
  fakeBank.busy = false;
});
after(close);

const scope = () => `http:top-up ${customer.id}`;

const storedKey = () => superuser.first<{ attempt: string; tries: number }>`
  SELECT * FROM idem.keys WHERE scope = ${scope()}`;

async function occupyBank() {
  const { fence } = await db.one<{ fence: string }>`
    SELECT idem.acquire_lease('bank', '1 minute', wait => '1 minute') AS fence`;
  return () => db.one`SELECT idem.release_lease('bank', ${fence})`;
}

test('201, and then a replay that is marked as one', async () => {
  const first = await customer.topUp(2500, 'k');
  const key = { 'Idempotency-Key': 'k' };
  const again = await customer.json('POST', '/api/top-ups', key, '{ "amount": 2500.0 }');
  assert.deepEqual(statuses([first, again]), [201, 201]);
  assert.equal(first.headers.get('Idempotent-Replayed'), null);
  assert.equal(again.headers.get('Idempotent-Replayed'), 'true');
  assert.equal(await again.text(), await first.text());
  assert.deepEqual(await customer.money(), { charged: [2500], balance: 2500 });
});

test('400 without a good key or body, and the key stays free', async () => {
  assert.equal((await customer.json('POST', '/api/top-ups', {}, { amount: 1 })).status, 400);
  for (const key of ['', 'x'.repeat(256)]) assert.equal((await customer.topUp(1, key)).status, 400);
  for (const body of ['{', 'null', ...[0, -5, 1.5, '7', 1e30].map((amount) => ({ amount }))]) {
    const response = await customer.json('POST', '/api/top-ups', { 'Idempotency-Key': 'k' }, body);
    assert.equal(response.status, 400);
  }
  assert.equal((await customer.topUp(1, 'k')).status, 201);
});

test('422 for the same key with another amount', async () => {
  await customer.topUp(100, 'k');
  assert.equal((await customer.topUp(200, 'k')).status, 422);
  assert.deepEqual(await customer.money(), { charged: [100], balance: 100 });
});

test('402 for a declined charge, which is replayed', async () => {
  assert.equal((await customer.topUp(60_000, 'k')).status, 402);
  const again = await customer.topUp(60_000, 'k');
  assert.deepEqual([again.status, again.headers.get('Idempotent-Replayed')], [402, 'true']);
  assert.deepEqual(await customer.money(), { charged: [], balance: 0 });
});

test('409 while the first request is at work', async () => {
  const release = await occupyBank();
  const first = customer.topUp(100, 'k');
  await eventually(storedKey);
  const twin = await customer.topUp(100, 'k');
  await release();
  assert.equal(twin.status, 409);
  assert.ok(Number(twin.headers.get('Retry-After')) > 0);
  assert.equal((await first).status, 201);
});

test('two customers can use the same key', async () => {
  const other = await Customer.arrive();
  await Promise.all([customer.topUp(100, 'k'), other.topUp(100, 'k')]);
  assert.deepEqual(await customer.money(), { charged: [100], balance: 100 });
  assert.deepEqual(await other.money(), { charged: [100], balance: 100 });
});

test('twenty twins charge once', async () => {
  await times(20, () => customer.settledTopUp(100, 'k'));
  assert.deepEqual(await customer.money(), { charged: [100], balance: 100 });
});

test('more top-ups than connections reach the bank one at a time', async () => {
  const before = fakeBank.turnedAway;
  await times(15, (n) => customer.settledTopUp(100, `k${n}`));
  assert.equal(fakeBank.turnedAway, before);
  assert.deepEqual(await customer.money(), { charged: Array(15).fill(100), balance: 1500 });
});

test('503 if the bank rejects each try, which the wallet shows and a retry replays', async () => {
  fakeBank.busy = true;
  assert.equal((await customer.topUp(100, 'k')).status, 503);
  fakeBank.busy = false;
  assert.match(await customer.read('/wallet'), /top-up of €1.00 did not reach the bank/);
  assert.equal((await customer.topUp(100, 'k')).status, 503);
  assert.equal((await customer.topUp(100, 'other')).status, 201);
  assert.deepEqual(await customer.money(), { charged: [100], balance: 100 });
});

test('the wallet shows a top-up that is declined after its request has ended', async () => {
  fakeBank.faults = ['lose answer', 'none'];
  assert.equal((await customer.topUp(60_000)).status, 504);
  await eventually(async () => /€600.00 was declined/.test(await customer.read('/wallet')));
  assert.doesNotMatch(await customer.read('/wallet'), /is waiting/);
});

test('504 after the bank charged: the inquiry credits it, and the retry replays', async () => {
  const before = fakeBank.turnedAway;
  fakeBank.faults = ['lose answer', 'none'];
  assert.equal((await customer.topUp(100, 'k')).status, 504);

  // The bank is still busy with the first, so this one has to wait for the lease to run out.
  assert.equal((await (await Customer.arrive()).topUp(1)).status, 201);
  assert.equal(fakeBank.turnedAway, before);

  const retry = await customer.settledTopUp(100, 'k');
  assert.deepEqual([retry.status, retry.headers.get('Idempotent-Replayed')], [201, 'true']);
  assert.deepEqual(await customer.money(), { charged: [100], balance: 100 });
});

test('504 before the bank charged: the inquiry voids the charge, and the run ends with 503', async () => {
  fakeBank.faults = ['lose request', 'none'];
  assert.equal((await customer.topUp(100, 'k')).status, 504);
  assert.equal((await customer.settledTopUp(100, 'k')).status, 503);
  assert.deepEqual(await customer.money(), { charged: [], balance: 0 });
});

test('a charge that arrives after its inquiry is refused', async () => {
  const payment = { reference: 'late', customer: customer.id, amount: 100, order_id: null };
  assert.equal(await shop.bank.inquire('late'), 'void');
  assert.equal(await shop.bank.charge(payment), 'void');
  assert.deepEqual(await customer.money(), { charged: [], balance: 0 });
});

test('a shop that starts later has a bank that knows the earlier charges', async (t) => {
  await shop.bank.charge({
    reference: 'earlier',
    customer: customer.id,
    amount: 100,
    order_id: null,
  });
  const later = await openShop(superuserUrl, 0);
  t.after(later.close);
  assert.equal(await later.bank.inquire('earlier'), 'charged');
  assert.ok((await later.bank.statement()).some(({ reference }) => reference === 'earlier'));
});
