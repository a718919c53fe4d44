// The suite's writes, on Drizzle.
import { sql } from 'drizzle-orm';
import { db } from '../drizzle/db.js';
import { credits, orders } from '../drizzle/schema.js';

export { idem } from '../drizzle/db.js';

export const insertOrder = async (tx, note) =>
  (await tx.insert(orders).values({ note }).returning())[0];

export const credit = (tx, { reference, amount }) =>
  tx.insert(credits).values({ reference, amount });

export const executeSql = async (tx, text) => tx.execute(sql.raw(text));

export const divideByZero = (tx) => executeSql(tx, 'SELECT 1 / 0');

export const runNested = (tx, work) => tx.transaction(work);

export const plainTransaction = (work) => db.transaction(work);

export const disconnect = () => db.$client.end();
