import { sql } from './driver.js';
import { IdemError } from './errors.js';
import { buildEnqueue, buildEnqueueDebounced, } from './queue.js';
import { findScope, runInScope } from './scope.js';
import { SQLSTATES } from './sqlstates.js';
import { runWorkflow } from './workflow.js';
/** idem on one database. `fromPool`, `fromDrizzle`, `fromKysely` and `fromPrisma` create it. */
export class Idem {
    driver;
    constructor(driver) {
        this.driver = driver;
    }
    /**
     * Commits `work` or throws, also if `work` caught an error that aborted the transaction. Inside a
     * handler or another transaction of this object, it uses a savepoint of that transaction.
     */
    transaction(work) {
        return this.#transactOrNest(async (tx) => ({ result: await work(tx) }));
    }
    /** Runs `work` as `transaction` does, unless `key` was handled within `ttl`. True if it ran. */
    once(scope, key, work, { ttl = '35 days' } = {}) {
        return this.#transactOrNest(async (tx, [row]) => {
            if (row?.first)
                await work(tx);
            return { result: row?.first === true };
        }, sql `SELECT idem.once(${scope}::text, ${eventKey(key)}::text, ${ttl}::interval) AS first`);
    }
    /** Queues a message, if `tx` commits. False if the queue has that key already. */
    async enqueue(tx, queue, key, payload, options = {}) {
        const statement = buildEnqueue(queue, key, payload, options);
        const [row] = await this.driver.query(statement, tx);
        return row?.outcome === 'new';
    }
    /** Queues a message after a delay, if `tx` commits. False if it replaced the key's waiting one. */
    async enqueueDebounced(tx, queue, key, payload, options) {
        const statement = buildEnqueueDebounced(queue, key, payload, options);
        const [row] = await this.driver.query(statement, tx);
        return row?.outcome === 'new';
    }
    /**
     * Runs a workflow once for `key`, and returns its result, which is the same for every duplicate.
     * Each `caller` has keys of its own. Throws Declined, NotSent, WorkflowError, or the error of
     * the first step.
     */
    async runWorkflow(workflow, key, input, { caller } = {}) {
        return runWorkflow(this, workflow, eventKey(key), input, caller);
    }
    /** Converts a driver's error to an IdemError if `idem.errors` lists it. Runs no query. */
    async explain(error) {
        const sqlstate = this.driver.getSqlstate(error) ?? '';
        const entry = SQLSTATES.get(sqlstate);
        return entry ? new IdemError(sqlstate, ...entry, error) : error;
    }
    /** The driver's transaction, never a savepoint, with its errors explained. @internal */
    async transact(work, first) {
        try {
            return await this.driver.transaction((tx, rows) => runInScope(this.driver, tx, () => work(tx, rows)), first);
        }
        catch (error) {
            throw await this.explain(error);
        }
    }
    /** Runs `work` in a savepoint if the caller is inside a transaction, and otherwise in a new one. */
    #transactOrNest(work, first) {
        const scope = findScope((driver) => driver === this.driver);
        if (!scope)
            return this.transact(work, first);
        const tx = scope.tx;
        return scope.runExclusively(async () => {
            await this.driver.query(sql `SAVEPOINT idem_nested`, tx);
            try {
                const rows = first ? await this.driver.query(first, tx) : [];
                const { result } = await runInScope(this.driver, tx, () => work(tx, rows));
                await this.driver.query(sql `RELEASE idem_nested`, tx);
                return result;
            }
            catch (error) {
                await this.driver.query(sql `ROLLBACK TO idem_nested`, tx);
                await this.driver.query(sql `RELEASE idem_nested`, tx);
                throw await this.explain(error);
            }
        });
    }
    /** A statement that commits by itself, with its errors explained. @internal */
    async query(statement) {
        try {
            return await this.driver.query(statement);
        }
        catch (error) {
            throw await this.explain(error);
        }
    }
}
/** An id that is missing or was rounded would make different events look like one. */
export function eventKey(key) {
    if (typeof key === 'string' || Number.isSafeInteger(key))
        return String(key);
    throw new TypeError('The key of an event must be a string or a safe integer.');
}
