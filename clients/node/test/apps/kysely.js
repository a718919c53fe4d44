// The suite's writes, on Kysely.
import { sql } from 'kysely';
import { db, idem } from '../kysely/db.js';

export { idem };

export const insertOrder = (tx, note) =>
  tx.insertInto('orders').values({ note }).returningAll().executeTakeFirstOrThrow();

export const credit = (tx, { reference, amount }) =>
  tx.insertInto('credits').values({ reference, amount }).execute();

export const executeSql = (tx, text) => sql.raw(text).execute(tx);

export const divideByZero = (tx) => executeSql(tx, 'SELECT 1 / 0');

// Kysely's transactions do not nest.
export const runNested = (_tx, work) => idem.transaction(work);

export const plainTransaction = (work) => db.transaction().execute(work);

export const disconnect = () => db.destroy();
