import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, beforeEach, test } from 'node:test';
import type { Payment } from '../src/money.ts';
import {
  Customer,
  close,
  db,
  eventually,
  fakeBank,
  statuses,
  superuser,
  times,
} from './harness.ts';

let customer: Customer;
beforeEach(async () => {
  customer = await Customer.arrive();
  fakeBank.faults = ['none'];
  fakeBank.busy = false;
});
after(close);

const lastLine = () =>
  db.one<Payment & { id: string }>`TABLE fake_bank_lines ORDER BY at DESC LIMIT 1`;

const book = (line: string) => customer.form('/reconciliation', { line });

async function outcomes(reference: string) {
  const rows = (await customer.read('/reconciliation')).split('<tr>');
  return rows
    .filter((row) => row.includes(`"${reference}"`))
    .map((row) => /data-word="(\w+)"/.exec(row)?.[1]);
}

test('a top-up that no inquiry can settle stays in doubt until it is booked', async () => {
  fakeBank.faults = ['lose answer and inquiries'];
  assert.equal((await customer.topUp(700, 'k')).status, 504);
  const { id, reference } = await lastLine();
  await eventually(() => superuser.first`SELECT FROM idem.keys WHERE tries >= 3`);
  assert.equal((await customer.topUp(700, 'k')).status, 409);
  assert.deepEqual(await customer.money(), { charged: [700], balance: 0 });
  assert.deepEqual(await outcomes(reference), ['missing_ours']);

  assert.deepEqual(statuses(await times(3, () => book(id))), [303, 303, 303]);
  assert.deepEqual(await outcomes(reference), ['matched']);
  const retry = await customer.settledTopUp(700, 'k');
  assert.deepEqual(await retry.json(), { reference, amount: 700 });
  assert.deepEqual(await customer.money(), { charged: [700], balance: 700 });
});

test('booking a transfer whose webhook is late bills the order once', async () => {
  const order_id = await customer.order();
  const payment = { reference: 'late', customer: customer.id, amount: 1200, order_id };
  await fakeBank.book(payment);
  assert.deepEqual(await outcomes('late'), ['missing_ours']);
  await book((await lastLine()).id);
  assert.deepEqual(await customer.orderStates(), ['billed']);
  assert.equal((await fakeBank.notify({ id: randomUUID(), version: 1, payment })).status, 200);
  assert.deepEqual(await customer.money(), { charged: [1200], balance: 0 });
});

test('a double charge is reported, however often the statement is fetched', async () => {
  await customer.topUp(100);
  assert.deepEqual(await outcomes((await lastLine()).reference), ['matched']);
  await fakeBank.book(await lastLine());
  assert.deepEqual(await outcomes((await lastLine()).reference), ['duplicate_theirs', 'matched']);
});

test('another amount is reported, and booking it gets 422', async () => {
  await customer.topUp(100);
  await db.all`UPDATE fake_bank_lines SET amount = 101 WHERE customer = ${customer.id}`;
  assert.deepEqual(await outcomes((await lastLine()).reference), ['amount_mismatch']);
  assert.equal((await book((await lastLine()).id)).status, 422);
});

test('what only we have is in transit for a day, and then missing', async () => {
  await db.all`
    INSERT INTO payments (reference, customer, amount, at)
    VALUES ('new', ${customer.id}, 1, now()), ('old', ${customer.id}, 1, now() - interval '20 days')`;
  assert.deepEqual(await outcomes('new'), ['in_transit']);
  assert.deepEqual(await outcomes('old'), ['missing_theirs']);
});

test('404 for an unknown line, and 503 without the bank', async () => {
  assert.equal((await book(randomUUID())).status, 404);
  fakeBank.busy = true;
  assert.equal((await customer.send('GET', '/reconciliation')).status, 503);
});
