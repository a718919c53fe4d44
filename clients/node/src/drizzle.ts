// idem on Drizzle with node-postgres. The types are structural, so Drizzle is no dependency.
import type pg from 'pg';
import type { Driver } from './driver.js';
import { Idem } from './idem.js';
import type { Transaction as Connection } from './pg-connection.js';
import { createPoolDriver } from './pg-driver.js';

interface Database {
  $client: pg.Pool;
  _: { session: object };
  transaction(work: (tx: unknown) => Promise<unknown>): Promise<unknown>;
}

/** The object that `db.transaction()` passes to its callback. */
export type Transaction<Db extends Database> = Parameters<Parameters<Db['transaction']>[0]>[0];

/** Drizzle's NodePgSession. */
interface Session<Tx> {
  client: Connection;
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
}

export function fromDrizzle<Db extends Database>(db: Db): Idem<Transaction<Db>> {
  if (typeof db.$client?.totalCount !== 'number') {
    throw new TypeError('fromDrizzle() needs drizzle-orm/node-postgres on a pg.Pool.');
  }
  type Tx = Transaction<Db>;
  const poolDriver = createPoolDriver(db.$client);
  const getConnection = (tx: Tx) => (tx as { _: { session: Session<Tx> } })._.session.client;

  /**
   * Returns Drizzle's transaction object for `connection`, with the schema, casing and logger of
   * `db`. Drizzle creates one only between its own BEGIN and COMMIT, so those two are discarded.
   */
  async function createTransaction(connection: Connection): Promise<Tx> {
    const client = { query: async () => ({ rows: [] }) };
    const session: Session<Tx> = Object.create(db._.session, { client: { value: client } });
    const tx = await session.transaction(async (tx) => tx);
    Object.assign(client, connection);
    return tx;
  }

  const driver: Driver<Tx> = {
    ...poolDriver,
    query: (statement, tx) => poolDriver.query(statement, tx ? getConnection(tx) : undefined),
    transaction: (work, first) =>
      poolDriver.transaction(
        async (connection, rows: never[]) => work(await createTransaction(connection), rows),
        first,
      ),
  };
  return new Idem(driver);
}
