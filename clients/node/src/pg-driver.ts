// The driver for a node-postgres pool.
import type pg from 'pg';
import { type Driver, getPgSqlstate } from './driver.js';
import { GuardedConnection, type Transaction } from './pg-connection.js';
import { Pipeline } from './pg-pipeline.js';
import { type ConnectionSource, limitPoolWait } from './scope.js';

export function createPoolDriver(pool: pg.Pool): Driver<Transaction> {
  guardPool(pool);
  return {
    pool,
    getSqlstate: getPgSqlstate,

    async query(statement, tx) {
      if (tx) return (await tx.query(statement.text, statement.values)).rows;
      return withClient(pool, (_client, pipeline) => pipeline.query<never>(statement));
    },

    transaction: (work, first) =>
      withClient(pool, async (client, pipeline) => {
        const rows = await pipeline.begin<never>(first);
        const { result, last } = await new GuardedConnection(client).run((tx) => work(tx, rows));
        await pipeline.commit(last);
        return result;
      }),
  };
}

/** Checks out a client for `work`. After an error, the client is reused only if it can roll back. */
async function withClient<Result>(
  pool: pg.Pool,
  work: (client: pg.PoolClient, pipeline: Pipeline) => Promise<Result>,
): Promise<Result> {
  const client = await pool.connect();
  let isBroken = false;
  // A lost connection emits this event, which ends the process if it has no listener.
  const onError = () => {
    isBroken = true;
  };
  client.on('error', onError);

  try {
    return await work(client, await Pipeline.get(client));
  } catch (error) {
    await client.query('ROLLBACK').catch(onError);
    throw error;
  } finally {
    client.off('error', onError).release(isBroken);
  }
}

const guardedPools = new WeakSet<pg.Pool>();

type ConnectCallback = (error: unknown, client?: pg.PoolClient, release?: () => void) => void;

/** Applies limitPoolWait() to `pool.connect`, which `pool.query` calls too. */
function guardPool(pool: pg.Pool): void {
  if (guardedPools.has(pool)) return;
  guardedPools.add(pool);

  const source: ConnectionSource<pg.PoolClient> = {
    acquire: pool.connect.bind(pool),
    release: (client) => client.release(),
    isExhausted: () => pool.waitingCount > 0,
  };
  pool.connect = ((callback?: ConnectCallback) => {
    const connecting = limitPoolWait(pool, source);
    if (!callback) return connecting;
    // The callback runs outside the promise chain, so that its exceptions stay exceptions.
    connecting.then(
      (client) => process.nextTick(callback, undefined, client, client.release),
      (error) => process.nextTick(callback, error, undefined, () => {}),
    );
  }) as pg.Pool['connect'];
}
