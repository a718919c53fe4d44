// What the applications share. clients/suite/README.md describes their routes.
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { Declined, defineWorkflow, HttpError, NEVER_HAPPENED, NotSent } from 'pg-idem';

const database = await import(`./${process.env.DATABASE}.js`);
export const { idem, insertOrder, credit, divideByZero, plainTransaction, disconnect } = database;

export const port = Number(process.env.PORT);

export function userOf(path, authorization) {
  const isOpen = path === '/webhooks' || (path === '/open/orders' && !authorization);
  const user = /^Bearer (.+):secret$/.exec(authorization)?.[1];
  if (!user && !isOpen) throw new HttpError(401, 'Sign in.');
  return user;
}

export const strictOptions = { keep: [201, 404], wait: '0' };

/** Inserts an order, and returns the status, headers and body that X-Then asks for. */
export async function order(tx, note, then) {
  const row = await insertOrder(tx, note);
  if (then === 'raise') throw new Error('asked for');
  if (then === 'swallow') await divideByZero(tx).catch(() => {});
  if (then === 'COMMIT' || then === 'ROLLBACK') {
    await (async () => database.executeSql(tx, then))().catch(() => insertOrder(tx, 'rejected'));
  }
  if (then === 'nested') {
    await database.runNested(tx, (nested) => insertOrder(nested, 'released'));
    const fail = (nested) => insertOrder(nested, 'rolled back').then(() => divideByZero(nested));
    await database.runNested(tx, fail).catch(() => {});
  }

  const text = { 'Content-Type': 'text/plain' };
  switch (then) {
    case 'pdf':
      return [201, { 'Content-Type': 'application/pdf' }, Buffer.from([...Array(256).keys()])];
    case 'gzip':
      return [201, { ...text, 'Content-Encoding': 'gzip' }, gzipSync('hello')];
    case 'stream':
      return [201, text, Readable.from([Buffer.from('one'), Buffer.from('two')])];
    case 'huge':
      return [201, text, Buffer.alloc(17 << 20)];
    default: {
      const headers = { Location: `/orders/${row.id}`, 'Set-Cookie': 'seen=1', Link: '</a>, </b>' };
      return [Number(then) || 201, headers, then === '204' ? undefined : row];
    }
  }
}

export const bank = {
  async charge(payment, path = 'charges') {
    const { status } = await fetch(`${process.env.BANK_URL}/${path}`, {
      method: 'POST',
      body: JSON.stringify(payment),
      signal: AbortSignal.timeout(50_000),
    });
    if (status === 402) throw new Declined('The bank declined the charge.');
    if (status === 503) throw new NotSent('The bank is closed.');
    if (status !== 200) throw new Error(`The bank answered ${status}.`);
  },

  async hasCharged(reference) {
    const { status } = await fetch(`${process.env.BANK_URL}/charges/${reference}`);
    if (status !== 200 && status !== 404) throw new Error(`The bank answered ${status}.`);
    return status === 200;
  },
};

export const payOrder = defineWorkflow(
  { name: 'pay-order', lease: '1 minute', wait: '30 seconds', status: 201 },
  async (context, { order, amount }) => {
    await context.runTransaction('reserve', async (tx) => {
      await insertOrder(tx, `reserved ${order}`);
      if (amount < 1) throw new Declined('The amount is invalid.');
    });
    try {
      const reference = await context.callExternal('authorize', {
        call: (reference) => bank.charge({ reference, amount }).then(() => reference),
        inquire: async (reference) =>
          (await bank.hasCharged(reference)) ? reference : NEVER_HAPPENED,
        maxTries: 2,
      });
      await context.callExternal('capture', {
        call: (reference) => bank.charge({ reference, amount }, 'captures'),
        idempotent: true,
      });
      await context.runTransaction('book', async (tx) => {
        await credit(tx, { reference, amount });
      });
      return { order, reference };
    } catch (error) {
      if (!(error instanceof Declined || error instanceof NotSent)) throw error;
      await context.runTransaction('release', (tx) => insertOrder(tx, `released ${order}`));
      throw error;
    }
  },
);

export const topUp = {
  name: 'top-up',
  lease: '1 minute',
  wait: '0',
  call: (payment) => bank.charge(payment),
  inquire: async ({ reference }) => (await bank.hasCharged(reference)) || NEVER_HAPPENED,
  async settle(tx, payment) {
    await credit(tx, payment);
    return Response.json({ reference: payment.reference }, { status: 201 });
  },
  onFailure: (tx) => insertOrder(tx, 'failed'),
};

export const payout = { ...topUp, name: 'payout' };

export async function preparePayment(tx, { amount }) {
  await insertOrder(tx, 'prepared');
  if (!Number.isInteger(amount) || amount < 1) throw new HttpError(422, 'The amount is invalid.');
  return { reference: randomUUID(), amount };
}
