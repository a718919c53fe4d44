// The driver for node-postgres.
import pg from 'pg';
import { type Driver, identifier, type Statement, tableName } from './driver.js';
import { Idem } from './idem.js';
import { saveVersion, type VersionedRow } from './versions.js';

/** A transaction's connection. Its `query` throws once the transaction has ended. */
export type Transaction = Pick<pg.ClientBase, 'query'>;

export function fromPool(pool: pg.Pool): Idem<Transaction> {
  const driver: Driver<Transaction> = {
    query: async ({ text, values }, tx = pool) => (await tx.query(text, values)).rows,

    async transaction(work, first) {
      const client = await pool.connect();
      const loan = lend(client);
      let broken = false;
      // A lost connection emits this event, which ends the process if nobody listens.
      const onError = () => {
        broken = true;
      };
      client.on('error', onError);

      try {
        const [, opened] = await send(client, 'BEGIN', first);
        const { result, last } = await work(loan.tx, opened?.rows ?? []).finally(loan.end);
        const [ending] = await send(client, 'COMMIT', last);
        if (ending?.command === 'ROLLBACK') {
          throw new Error('The transaction was rolled back, because a statement in it had failed.');
        }
        return result;
      } catch (error) {
        await client.query('ROLLBACK').catch(onError);
        throw error;
      } finally {
        client.off('error', onError).release(broken);
      }
    },

    // Not instanceof, because the pool may come from another copy of pg.
    inspect: (error) =>
      error instanceof Error && 'severity' in error && 'code' in error
        ? { code: String(error.code), message: error.message }
        : undefined,
  };
  return new Idem(driver);
}

/**
 * After a transaction, its connection serves other requests. A handler that kept the connection
 * could write into their transactions, so it gets a stand-in that stops working.
 */
function lend(client: pg.PoolClient): { tx: Transaction; end(): void } {
  let ended = false;
  const query = (...args: unknown[]): unknown =>
    ended
      ? Promise.reject(new Error('The transaction has ended. Await every query before you answer.'))
      : Reflect.apply(client.query, client, args);
  return {
    tx: { query } as Transaction,
    end() {
      ended = true;
    },
  };
}

type Control = 'BEGIN' | 'COMMIT';

/** Sends BEGIN and then the statement, or the statement and then COMMIT, in one round trip. */
function send(
  client: pg.PoolClient,
  control: Control,
  statement?: Statement,
): Promise<pg.QueryResult[]> {
  return new Promise((resolve, reject) => {
    const query = new pg.Query(control, (error, results) =>
      error ? reject(error) : resolve(Array.isArray(results) ? results : [results]),
    );
    if (statement) query.submit = (connection) => write(connection, control, statement);
    client.query(query);
  });
}

/**
 * The server answers at the Sync message, and after an error it skips everything up to that message.
 * So COMMIT runs only if the statement succeeded. Statements have no name, because behind a pooler
 * the next transaction may get another server connection.
 */
function write(connection: pg.Connection, control: Control, { text, values }: Statement): void {
  const writeControl = () => {
    connection.parse({ name: '', text: control, types: [] }, true);
    connection.bind({}, true);
    connection.execute({}, true);
  };
  const parameters = values.map((value) =>
    value === null || Buffer.isBuffer(value) ? value : String(value),
  );

  connection.stream.cork();
  if (control === 'BEGIN') writeControl();
  connection.parse({ name: '', text, types: [] }, true);
  connection.bind({ values: parameters as string[] }, true);
  connection.describe({ type: 'P' }, true);
  connection.execute({}, true);
  if (control === 'COMMIT') writeControl();
  connection.sync();
  connection.stream.uncork();
}

/**
 * Saves changes to a row of a table that has `add_version`, and updates the object, so that it can
 * be saved again. The table needs the columns `id` and `version`.
 */
export function save<Row extends VersionedRow>(
  db: Transaction,
  table: string,
  row: Row,
  changes: Partial<Row>,
): Promise<Row> {
  const read = async () =>
    (await db.query(`SELECT * FROM ${tableName(table)} WHERE id = $1`, [row.id])).rows[0];

  return saveVersion(row, read, async (version) => {
    const columns = Object.entries({ ...changes, version }).filter(
      ([, value]) => value !== undefined,
    );
    const { rows } = await db.query(
      `UPDATE ${tableName(table)}
       SET ${columns.map(([name], n) => `${identifier(name)} = $${n + 2}`).join(', ')}
       WHERE id = $1 RETURNING *`,
      [row.id, ...columns.map(([, value]) => value)],
    );
    if (rows.length === 0) throw new Error(`The row of ${table} no longer exists.`);
    return rows[0];
  });
}
