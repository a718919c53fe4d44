// The two workflows that debit a customer's bank account. A charge cannot be rolled back, so each
// stores its intent first, and asks the bank for the outcome after a timeout or a crash.
import { Declined, defineWorkflow, NEVER_HAPPENED, NotSent, type WorkflowContext } from 'pg-idem';
import type { Transaction } from 'pg-idem/pg';
import type { Bank } from './bank.ts';
import { Sql } from './db.ts';
import { Problem } from './http.ts';
import { type Payment, receive } from './money.ts';

type Debit = Omit<Payment, 'reference'> & { id: number };

const DECLINED = 'The bank declined the charge. No money has moved.';

const OPTIONS = {
  // Longer than a call to the bank can take, including the wait for the bank's lease.
  lease: '30 seconds',
  inquireAfter: '2 seconds',
  onError: (error: unknown) => console.warn(`A debit is in doubt: ${error}`),
};

const insertDebit = (tx: Sql, { customer, amount, order_id }: Omit<Debit, 'id'>) =>
  tx.one<Debit>`
    INSERT INTO debits (customer, amount, order_id) VALUES (${customer}, ${amount}, ${order_id})
    RETURNING id, customer, amount, order_id`;

/** Charges the bank and books the money. If that fails for certain, it releases the debit's order. */
async function collectDebit(context: WorkflowContext<Transaction>, bank: Bank, debit: Debit) {
  const { id, ...payment } = debit;
  try {
    const reference = await context.callExternal('charge', {
      maxTries: 2,
      async call(reference) {
        const outcome = await bank.charge({ ...payment, reference });
        if (outcome === 'declined') throw new Declined(DECLINED);
        // After a void reference, no retry can charge it.
        if (outcome === 'void') throw new NotSent('an inquiry voided the reference');
        return reference;
      },
      async inquire(reference) {
        const outcome = await bank.inquire(reference);
        if (outcome === 'declined') throw new Declined(DECLINED);
        return outcome === 'void' ? NEVER_HAPPENED : reference;
      },
    });
    await context.runTransaction('book', async (client) => {
      const tx = new Sql(client);
      await receive(tx, { ...payment, reference });
      await tx.all`UPDATE debits SET status = 'booked' WHERE id = ${id}`;
    });
    return { reference, amount: debit.amount };
  } catch (error) {
    if (!(error instanceof Declined || error instanceof NotSent)) throw error;
    const status = error instanceof Declined ? 'declined' : 'not_sent';
    await context.runTransaction('release', async (client) => {
      const tx = new Sql(client);
      await tx.all`UPDATE debits SET status = ${status} WHERE id = ${id}`;
      await tx.all`
        UPDATE orders SET status = 'ordered' WHERE id = ${debit.order_id} AND status = 'charging'`;
    });
    throw error;
  }
}

export const defineTopUp = (bank: Bank) =>
  defineWorkflow<Transaction, { customer: number; amount: number }, unknown>(
    { ...OPTIONS, name: 'top-up', status: 201, wait: '0' },
    async (context, input) => {
      const debit = await context.runTransaction('request', (client) =>
        insertDebit(new Sql(client), { ...input, order_id: null }),
      );
      return collectDebit(context, bank, debit);
    },
  );

export const definePayOrder = (bank: Bank) =>
  defineWorkflow<Transaction, { customer: number; order: string }, unknown>(
    { ...OPTIONS, name: 'pay-order', wait: '5 seconds' },
    async (context, { customer, order }) => {
      // Two tabs have different keys. Only one of them can move the order to 'charging'.
      const debit = await context.runTransaction('reserve', async (client) => {
        const tx = new Sql(client);
        const reserved = await tx.first<{ total: number }>`
          UPDATE orders SET status = 'charging' WHERE id = ${order} AND status = 'ordered'
          RETURNING total`;
        if (!reserved) {
          const message = 'This order is not waiting for a payment, so nothing more was charged.';
          throw new Problem(409, message, [`/orders/${order}`, 'See the order']);
        }
        return insertDebit(tx, { customer, amount: reserved.total, order_id: order });
      });
      return collectDebit(context, bank, debit);
    },
  );
