// Each test file gets a shop on a database of its own, with the workers running.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { Db } from '../src/db.ts';
import { balanceOf } from '../src/money.ts';
import { openShop } from '../src/shop.ts';

const url = new URL(process.env.DATABASE_URL ?? assert.fail('Run ./test, which starts a server.'));
const admin = new pg.Client(url.href);
await admin.connect();
await admin.query(`CREATE DATABASE shop_${process.pid}`);
await admin.end();
url.pathname = `/shop_${process.pid}`;

export const superuserUrl = url.href;
export const shop = await openShop(superuserUrl, 0);
export const { db, fakeBank } = shop;
fakeBank.faults = ['none'];

/** For what the shop's role may not see, such as everybody's keys. */
export const superuser = new Db(superuserUrl, 2);

/** Whatever the tests did, the book must be sound. */
export async function close() {
  const problems = await db.all`SELECT * FROM idem.verify('shop')`;
  await Promise.all([shop.close(), superuser.close()]);
  assert.deepEqual(problems, []);
}

/** Polls until there is something, and returns it. */
export async function eventually<Value>(look: () => Promise<Value | false | undefined>) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const value = await look();
    if (value) return value;
  }
  return assert.fail(`never happened: ${look}`);
}

export const times = <Value>(length: number, action: (n: number) => Promise<Value>) =>
  Promise.all(Array.from({ length }, (_, n) => action(n)));

export const statuses = (responses: Response[]) => responses.map(({ status }) => status).sort();

type Headers = Record<string, string>;

export class Customer {
  private constructor(
    readonly id: number,
    readonly session: string,
  ) {}

  static async arrive() {
    const cookie = (await fetch(shop.url)).headers.get('Set-Cookie') ?? '';
    const session = /shop_session=([^;]+)/.exec(cookie)?.[1] ?? '';
    const { id } = await db.one<{
      id: number;
    }>`SELECT id FROM customers WHERE session = ${session}`;
    return new Customer(id, session);
  }

  send(method: string, path: string, headers: Headers = {}, body?: string | URLSearchParams) {
    headers = { Cookie: `shop_session=${this.session}`, Origin: shop.url, ...headers };
    return fetch(shop.url + path, { method, headers, body, redirect: 'manual' });
  }

  async read(path: string) {
    return (await this.send('GET', path)).text();
  }

  json(method: string, path: string, headers: Headers, body: unknown) {
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    return this.send(method, path, { 'Content-Type': 'application/json', ...headers }, text);
  }

  form(path: string, fields: Record<string, string>) {
    return this.send('POST', path, {}, new URLSearchParams(fields));
  }

  topUp(amount: number, key: string = randomUUID()) {
    return this.json('POST', '/api/top-ups', { 'Idempotency-Key': key }, { amount });
  }

  /** Retries as a good client does, until the answer is final. */
  settledTopUp(amount: number, key: string) {
    return eventually(async () => {
      const response = await this.topUp(amount, key);
      return ![409, 504].includes(response.status) && response;
    });
  }

  async checkoutToken(product = 'mug') {
    await this.form('/cart', { product });
    return /name="token" value="([^"]+)"/.exec(await this.read('/checkout'))?.[1] ?? assert.fail();
  }

  payByDebit(order: string, key: string = randomUUID()) {
    return this.form(`/orders/${order}/payment`, { key });
  }

  checkOut(token: string, pay = 'transfer', address = '1 Main Street') {
    return this.form('/orders', { token, pay, address });
  }

  /** Orders a mug for 1200, unpaid, and returns the order's id. */
  async order() {
    const response = await this.checkOut(await this.checkoutToken());
    return response.headers.get('Location')?.split('/')[2] ?? assert.fail();
  }

  async orderStates() {
    const rows = await db.all<{ status: string }>`
      SELECT status FROM orders WHERE customer = ${this.id}`;
    return rows.map(({ status }) => status);
  }

  /** What the bank took, and what the wallet has. */
  async money() {
    const lines = await db.all<{ amount: number }>`
      SELECT amount FROM fake_bank_lines WHERE customer = ${this.id} ORDER BY at`;
    return {
      charged: lines.map(({ amount }) => amount),
      balance: Number(await balanceOf(db, this.id)),
    };
  }
}
