// idem on Kysely with its PostgresDialect.
import {
  CompiledQuery,
  type DatabaseConnection,
  type Kysely,
  type QueryExecutor,
  type Transaction,
} from 'kysely';
import { type Driver, getPgSqlstate, type Statement, sql } from './driver.js';
import { Idem } from './idem.js';
import { type ConnectionSource, limitPoolWait } from './scope.js';
import { rejectTransactionEnd } from './statements.js';

export function fromKysely<Schema>(db: Kysely<Schema>): Idem<Transaction<Schema>> {
  const pool = db.getExecutor();
  guardExecutor(pool, pool);

  // This bypasses plugins, because CamelCasePlugin would rename the members of stored JSON.
  const query = <Row>({ text, values }: Statement, tx: Kysely<Schema> = db) =>
    tx.getExecutor().provideConnection(async (connection) => {
      return (await connection.executeQuery<Row>(CompiledQuery.raw(text, values))).rows;
    });

  const driver: Driver<Transaction<Schema>> = {
    pool,
    query,
    getSqlstate: getPgSqlstate,

    transaction: (work, first) =>
      db.transaction().execute(async (tx) => {
        const rows = first ? await query<never>(first, tx) : [];
        const connection = await tx.getExecutor().provideConnection(async (held) => held);
        const { result, last } = await runGuarded(connection, () => work(tx, rows));
        // Older releases of Kysely report success for a COMMIT that rolled back. Every statement
        // fails in such a transaction, so one is always sent.
        await query(last ?? sql`SELECT 1`, tx);
        return result;
      }),
  };
  return new Idem(driver);
}

/** Runs `work`, during which `connection` rejects each statement that would end its transaction. */
async function runGuarded<Result>(
  connection: DatabaseConnection,
  work: () => Promise<Result>,
): Promise<Result> {
  const { executeQuery } = connection;
  connection.executeQuery = async <Row>(...args: Parameters<typeof executeQuery>) => {
    rejectTransactionEnd(args[0].sql);
    return (executeQuery<Row>).apply(connection, args);
  };
  try {
    return await work();
  } finally {
    connection.executeQuery = executeQuery;
  }
}

const guardedExecutors = new WeakSet<QueryExecutor>();

/** The methods with which `db.withSchema()` and the like derive an executor on the same pool. */
const DERIVATIONS = ['withPlugin', 'withPlugins', 'withPluginAtFront', 'withoutPlugins'] as const;

/** Applies limitPoolWait() to the queries of `executor`, and of each one that is derived from it. */
function guardExecutor(executor: QueryExecutor, pool: object): QueryExecutor {
  if (guardedExecutors.has(executor)) return executor;
  guardedExecutors.add(executor);

  for (const name of DERIVATIONS) {
    const derive = executor[name];
    executor[name] = (...args: unknown[]) =>
      guardExecutor(Reflect.apply(derive, executor, args), pool);
  }

  const provideConnection = executor.provideConnection.bind(executor);
  const source: ConnectionSource<[DatabaseConnection, release: () => void]> = {
    acquire: () =>
      new Promise((resolve, reject) => {
        provideConnection(
          (connection) => new Promise<void>((release) => resolve([connection, release])),
        ).catch(reject);
      }),
    release: ([, release]) => release(),
    isExhausted: () => true, // Kysely's pool is private.
  };
  executor.provideConnection = async (consumer) => {
    const [connection, release] = await limitPoolWait(pool, source);
    try {
      return await consumer(connection);
    } finally {
      release();
    }
  };
  return executor;
}
