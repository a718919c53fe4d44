// idem on Kysely with its PostgresDialect.
import { CompiledQuery } from 'kysely';
import { getPgSqlstate, sql } from './driver.js';
import { Idem } from './idem.js';
import { limitPoolWait } from './scope.js';
import { rejectTransactionEnd } from './statements.js';
export function fromKysely(db) {
    const pool = guardExecutor(db);
    // This bypasses plugins, because CamelCasePlugin would rename the members of stored JSON.
    const query = ({ text, values }, tx = db) => tx.getExecutor().provideConnection(async (connection) => {
        return (await connection.executeQuery(CompiledQuery.raw(text, values))).rows;
    });
    const driver = {
        pool,
        query,
        getSqlstate: getPgSqlstate,
        transaction: (work, first) => db.transaction().execute(async (tx) => {
            const rows = first ? await query(first, tx) : [];
            const connection = await tx.getExecutor().provideConnection(async (held) => held);
            const { result, last } = await runGuarded(connection, () => work(tx, rows));
            // Older releases of Kysely report success for a COMMIT that rolled back. Every statement
            // fails in such a transaction, so one is always sent.
            await query(last ?? sql `SELECT 1`, tx);
            return result;
        }),
    };
    return new Idem(driver);
}
/** Runs `work`, during which `connection` rejects each statement that would end its transaction. */
async function runGuarded(connection, work) {
    const { executeQuery } = connection;
    connection.executeQuery = async (...args) => {
        rejectTransactionEnd(args[0].sql);
        return (executeQuery).apply(connection, args);
    };
    try {
        return await work();
    }
    finally {
        connection.executeQuery = executeQuery;
    }
}
const guardedExecutors = new WeakSet();
/** Applies limitPoolWait() to the queries of `db`. Returns its executor, as the pool's identity. */
function guardExecutor(db) {
    const executor = db.getExecutor();
    if (guardedExecutors.has(executor))
        return executor;
    guardedExecutors.add(executor);
    const provideConnection = executor.provideConnection.bind(executor);
    const acquire = () => new Promise((resolve, reject) => {
        provideConnection((connection) => new Promise((release) => resolve([connection, release]))).catch(reject);
    });
    executor.provideConnection = async (consumer) => {
        const [connection, release] = await limitPoolWait(executor, acquire, (late) => late[1]());
        try {
            return await consumer(connection);
        }
        finally {
            release();
        }
    };
    return executor;
}
