import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, beforeEach, test } from 'node:test';
import {
  Customer,
  close,
  db,
  eventually,
  fakeBank,
  shop,
  statuses,
  superuser,
  times,
} from './harness.ts';

let customer: Customer;
beforeEach(async () => {
  customer = await Customer.arrive();
});
after(close);

const transferFor = (order_id: string, amount = 1200) => ({
  id: randomUUID(),
  version: 2,
  payment: { reference: randomUUID(), customer: customer.id, amount, order_id },
});

const move = (order: string, status: string) => customer.form(`/orders/${order}`, { status });

const queuedEmails = async () => (await superuser.all`SELECT FROM idem.messages`).length;

test('303 to one order for ten submissions of two forms, with one payment and email', async () => {
  await customer.topUp(5000);
  const before = await queuedEmails();
  const [one, other] = [await customer.checkoutToken(), await customer.checkoutToken()];
  const responses = await times(10, (n) => customer.checkOut(n % 2 ? one : other, 'wallet'));
  assert.deepEqual(statuses(responses), Array(10).fill(303));
  assert.equal(new Set(responses.map(({ headers }) => headers.get('Location'))).size, 1);
  assert.deepEqual(await customer.orderStates(), ['billed']);
  assert.equal((await customer.money()).balance, 3800);
  assert.equal(await queuedEmails(), before + 1);
});

test('402 leaves no order and no email, and the same form works after a top-up', async () => {
  const before = await queuedEmails();
  const token = await customer.checkoutToken();
  const rejected = await customer.checkOut(token, 'wallet');
  assert.equal(rejected.status, 402);
  assert.match(await rejected.text(), /href="\/checkout">Back to your cart/);
  assert.match(await customer.read('/wallet'), /href="\/checkout">Back to your cart/);
  assert.deepEqual([await customer.orderStates(), await queuedEmails()], [[], before]);
  await customer.topUp(1200);
  assert.equal((await customer.checkOut(token, 'wallet')).status, 303);
  assert.deepEqual(await customer.orderStates(), ['billed']);
});

test("404 for a made-up token or another's, 410 for an expired one, 400 for none", async () => {
  const anothers = await (await Customer.arrive()).checkoutToken();
  const { expired } = await db.one<{ expired: string }>`
    SELECT idem.issue_token('checkout', ${`customer:${customer.id}`}, '1 us') AS expired`;
  assert.equal((await customer.checkOut('made up')).status, 404);
  assert.equal((await customer.checkOut(anothers)).status, 404);
  assert.equal((await customer.checkOut(expired)).status, 410);
  assert.equal((await customer.checkOut('')).status, 400);
  assert.deepEqual(await customer.orderStates(), []);
});

test('409 for the form of a cart that has changed', async () => {
  const stale = await customer.checkoutToken('mug');
  await customer.checkoutToken('stamp');
  assert.equal((await customer.checkOut(stale)).status, 409);
});

test('409 that says what stands, for a repeat with another address or way to pay', async () => {
  await customer.topUp(5000);
  const [token, otherTab] = [await customer.checkoutToken(), await customer.checkoutToken()];
  const order = (await customer.checkOut(token)).headers.get('Location');
  for (const form of [token, otherTab]) {
    for (const change of [['wallet'], ['transfer', '2 Side Street']]) {
      const response = await customer.checkOut(form, ...change);
      assert.equal(response.status, 409);
      assert.match(
        await response.text(),
        new RegExp(`1 Main Street.*by bank transfer.*not saved.*href="${order}"`, 's'),
      );
    }
  }
  assert.deepEqual(
    [await customer.orderStates(), (await customer.money()).balance],
    [['ordered'], 5000],
  );
});

test("409 for a cancelled order's form, changed or not", async () => {
  const token = await customer.checkoutToken();
  const order = (await customer.checkOut(token)).headers.get('Location')?.split('/')[2] ?? '';
  await move(order, 'cancelled');
  for (const address of ['1 Main Street', '2 Side Street']) {
    const response = await customer.checkOut(token, 'transfer', address);
    assert.equal(response.status, 409);
    assert.match(await response.text(), /It stays cancelled/);
  }
});

test("an expired form leads to its cart's order, but not to another customer's", async () => {
  const cart = await customer.order();
  const { token } = await db.one<{ token: string }>`
    SELECT idem.issue_token('checkout', ${`customer:${customer.id}`}, '1 us') AS token`;
  const form = { token, cart, pay: 'transfer', address: '1 Main Street' };
  assert.equal((await customer.form('/orders', form)).headers.get('Location'), `/orders/${cart}`);
  assert.equal((await (await Customer.arrive()).form('/orders', form)).status, 404);
});

test('an order is debited once for two keys and their duplicates', async () => {
  const order = await customer.order();
  const keys = [randomUUID(), randomUUID()];
  const responses = await times(6, (n) => customer.payByDebit(order, keys[n % 2]));
  assert.deepEqual(statuses(responses), [303, 303, 303, 409, 409, 409]);
  assert.deepEqual(await customer.orderStates(), ['billed']);
  assert.deepEqual(await customer.money(), { charged: [1200], balance: 0 });
});

test('a debit that fails releases its order, and one in doubt blocks its cancellation', async () => {
  const order = await customer.order();
  fakeBank.busy = true;
  await customer.payByDebit(order);
  fakeBank.busy = false;
  assert.deepEqual(await customer.orderStates(), ['ordered']);
  assert.match(await customer.read(`/orders/${order}`), /did not reach the bank/);

  fakeBank.faults = ['lose answer', 'none'];
  await customer.payByDebit(order);
  assert.equal((await move(order, 'cancelled')).status, 409);
  await eventually(async () => (await customer.orderStates())[0] === 'billed');
  assert.deepEqual(await customer.money(), { charged: [1200], balance: 0 });
});

test('the list of orders goes on past its first page', async () => {
  for (let n = 0; n < 21; n++) await customer.order();
  const pages = await Promise.all(
    ['', '?page=1', '?page=x', '?page=9'].map((query) => customer.read(`/orders${query}`)),
  );
  assert.deepEqual(
    pages.map((page) => page.split('Enamel mug').length - 1),
    [20, 1, 20, 0],
  );
  assert.deepEqual(
    pages.map((page) => page.includes('Older')),
    [true, false, true, false],
  );
});

test('buying the same thing again on purpose makes a second order', async () => {
  assert.notEqual(await customer.order(), await customer.order());
});

test("404 for another's order, a malformed id and an unknown product", async () => {
  const order = await (await Customer.arrive()).order();
  assert.equal((await customer.send('GET', `/orders/${order}`)).status, 404);
  assert.equal((await move(order, 'cancelled')).status, 404);
  assert.equal((await customer.send('GET', '/orders/1')).status, 404);
  assert.equal((await customer.form('/cart', { product: 'pony' })).status, 404);
});

test('303 for every repeat of a move, 409 for an illegal one, 400 for billing', async () => {
  const order = await customer.order();
  assert.equal((await move(order, 'delivered')).status, 409);
  assert.equal((await move(order, 'billed')).status, 400);
  assert.deepEqual(statuses(await times(8, () => move(order, 'cancelled'))), Array(8).fill(303));
  assert.equal((await move(order, 'cancelled')).status, 303);
  assert.equal((await db.all`SELECT FROM idem.state_changes WHERE key = ${order}`).length, 2);
});

test('200 for every copy of a webhook, and one of them bills the order', async () => {
  const event = transferFor(await customer.order());
  const responses = await times(8, () => fakeBank.notify(event));
  assert.deepEqual(statuses(responses), Array(8).fill(200));
  const bodies = await Promise.all(responses.map((response) => response.text()));
  assert.equal(bodies.filter((body) => body === '{"outcome":"new"}').length, 1);

  const delayed = await fakeBank.notify({ ...event, id: randomUUID(), version: 1 });
  assert.deepEqual(await delayed.json(), { outcome: 'stale' });

  // The same payment in another event.
  assert.equal((await fakeBank.notify({ ...event, id: randomUUID() })).status, 200);
  assert.deepEqual(await customer.orderStates(), ['billed']);
  assert.equal((await customer.money()).balance, 0);
  const late = await move(event.payment.order_id, 'cancelled');
  assert.equal(late.status, 409);
  assert.match(
    await late.text(),
    /not cancelled, because it is billed. €12.00 was paid from your bank/,
  );
  assert.doesNotMatch(await customer.read(`/orders/${event.payment.order_id}`), /your wallet/);

  await fakeBank.notify(transferFor(event.payment.order_id));
  assert.match(
    await customer.read(`/orders/${event.payment.order_id}`),
    /paid already.*your wallet/s,
  );
});

test('a webhook that is unsigned (401), malformed (400) or fails (500) uses nothing up', async (t) => {
  t.mock.method(console, 'error', () => {});
  const event = transferFor(await customer.order());
  for (const signature of ['', 'ab'.repeat(32)]) {
    const headers = { 'Bank-Signature': signature };
    assert.equal((await customer.json('POST', '/webhooks/bank', headers, event)).status, 401);
  }
  assert.equal((await fakeBank.notify({ id: event.id })).status, 400);
  const nobody = { ...event.payment, customer: 999_999 };
  assert.equal((await fakeBank.notify({ ...event, payment: nobody })).status, 500);
  await fakeBank.notify(event);
  assert.deepEqual(await customer.orderStates(), ['billed']);
});

test('money that is too little or too late stays in the wallet', async () => {
  const order = await customer.order();
  await fakeBank.notify(transferFor(order, 1199));
  assert.deepEqual(await customer.orderStates(), ['ordered']);
  await move(order, 'cancelled');
  assert.equal((await fakeBank.notify(transferFor(order))).status, 200);
  assert.deepEqual(await customer.orderStates(), ['cancelled']);
  assert.equal((await customer.money()).balance, 2399);
  const page = await customer.read(`/orders/${order}`);
  assert.match(page, /payment of €11.99[^.]*dearer/);
  assert.match(page, /payment of €12.00[^.]*cancelled/);
});

test('of a payment and a cancellation that race, one wins', async () => {
  for (let round = 0; round < 10; round++) {
    customer = await Customer.arrive();
    const order = await customer.order();
    const [paid, cancelled] = await Promise.all([
      fakeBank.notify(transferFor(order)),
      move(order, 'cancelled'),
    ]);
    assert.equal(paid.status, 200);
    assert.deepEqual(
      [cancelled.status, await customer.orderStates(), (await customer.money()).balance],
      cancelled.status === 303 ? [303, ['cancelled'], 1200] : [409, ['billed'], 0],
    );
  }
});

for (const [fault, state] of [
  ['temporary error', 'done'],
  ['accept without response', 'dead'],
] as const) {
  test(`an email arrives once after the SMTP fault "${fault}", and its message is ${state}`, async () => {
    await eventually(
      async () =>
        !(await superuser.first`SELECT FROM idem.messages WHERE state NOT IN ('done', 'dead')`),
    );
    const { mailServer } = shop;
    mailServer.received.length = 0;
    mailServer.faults = [fault];
    const key = `confirmation:${await customer.order()}`;
    await eventually(
      () => db.first`SELECT FROM idem.result('shop mail', ${key}) WHERE state = ${state}`,
    );
    assert.deepEqual([mailServer.received.length, mailServer.faults], [1, []]);
    assert.match(
      mailServer.received[0] ?? '',
      /To: guest@example.com.*Subject: Your order: Enamel mug.*Thank you, Guest/s,
    );
  });
}
