// Every movement of money. A posting's key is unique in its book for ever, so it comes from the
// bank's reference or from our order. A client's Idempotency-Key is only unique to it, for a day.
import { z } from 'zod';
import type { Sql } from './db.ts';

export const Payment = z.object({
  reference: z.string().regex(/^[\w-]{1,100}$/),
  customer: z.int32().positive(),
  amount: z.int32().positive(),
  order_id: z.uuid().nullable(),
});
export type Payment = z.infer<typeof Payment>;

export const walletOf = (customer: number) => `wallet:${customer}`;

export async function balanceOf(sql: Sql, customer: number) {
  const { balance } = await sql.one<{ balance: string }>`
    SELECT balance FROM idem.balances WHERE book = 'shop' AND account = ${walletOf(customer)}`;
  return balance;
}

/** Pays an order from the wallet, if it is still unpaid. Raises insufficient_funds. */
export async function bill(tx: Sql, customer: number, order: string, paidBy?: string) {
  const billed = await tx.first<{ total: number }>`
    UPDATE orders SET status = 'billed', paid_by = ${paidBy}
    WHERE id = ${order} AND customer = ${customer}
      AND idem.can_transition('orders', 'status', status, 'billed')
    RETURNING total`;
  if (!billed) return;
  await tx.one`
    SELECT * FROM idem.transfer('shop', ${`order:${order}`}, ${walletOf(customer)}, 'sales',
                                ${billed.total})`;
}

/**
 * Books money that has reached the bank. The news may come from the bank's answer, an inquiry, a
 * webhook and the statement, in any order and at once: only the first has an effect.
 */
export async function receive(tx: Sql, payment: Payment) {
  const { reference, customer, amount, order_id } = payment;
  const wallet = walletOf(customer);

  const { outcome } = await tx.one<{ outcome: 'new' | 'replay' }>`
    SELECT outcome FROM idem.record('payments', ${{ reference, customer, amount, order_id }})`;
  if (outcome === 'replay') return;

  // Two transfers in one transaction could deadlock, unless their accounts are locked together.
  if (order_id) await tx.one`SELECT idem.lock_accounts('shop', ${['bank', wallet, 'sales']})`;
  await tx.one`
    SELECT * FROM idem.transfer('shop', ${`payment:${reference}`}, 'bank', ${wallet}, ${amount})`;

  // Money that is too little for its order, or too late, stays in the wallet.
  const covered = await tx.first`SELECT FROM orders WHERE id = ${order_id} AND total <= ${amount}`;
  if (order_id && covered) await bill(tx, customer, order_id, reference);
}
