// The suite's writes, on node-postgres.
import { pool } from '../pg/db.js';

export { idem } from '../pg/db.js';

export const insertOrder = async (tx, note) =>
  (await tx.query('INSERT INTO orders (note) VALUES ($1) RETURNING id, note', [note])).rows[0];

export const credit = (tx, { reference, amount }) =>
  tx.query('INSERT INTO credits (reference, amount) VALUES ($1, $2)', [reference, amount]);

export const divideByZero = (tx) => tx.query('SELECT 1 / 0');

export const executeSql = (tx, text) => tx.query(text);

/** What a library does that believes it has a connection of its own. */
export async function runNested(tx, work) {
  await tx.query('BEGIN');
  try {
    await work(tx);
    await tx.query('COMMIT');
  } catch (error) {
    await tx.query('ROLLBACK');
    throw error;
  }
}

export async function plainTransaction(work) {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    const result = await work(client);
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

export const disconnect = () => pool.end();
