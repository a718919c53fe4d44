import { Idem } from './idem.js';
import { createPoolDriver } from './pg-driver.js';
export function fromDrizzle(db) {
    if (typeof db.$client?.totalCount !== 'number') {
        throw new TypeError('fromDrizzle() needs drizzle-orm/node-postgres on a pg.Pool.');
    }
    const poolDriver = createPoolDriver(db.$client);
    const getConnection = (tx) => tx._.session.client;
    /**
     * Returns Drizzle's transaction object for `connection`, with the schema, casing and logger of
     * `db`. Drizzle creates one only between its own BEGIN and COMMIT, so those two are discarded.
     */
    async function createTransaction(connection) {
        const client = { query: async () => ({ rows: [] }) };
        const session = Object.create(db._.session, { client: { value: client } });
        const tx = await session.transaction(async (tx) => tx);
        Object.assign(client, connection);
        return tx;
    }
    const driver = {
        ...poolDriver,
        query: (statement, tx) => poolDriver.query(statement, tx ? getConnection(tx) : undefined),
        transaction: (work, first) => poolDriver.transaction(async (connection, rows) => work(await createTransaction(connection), rows), first),
    };
    return new Idem(driver);
}
