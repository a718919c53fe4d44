import { type Driver, type Ending, type Statement } from './driver.js';
import { type DebounceOptions, type EnqueueOptions } from './queue.js';
import { type Workflow } from './workflow.js';
type Work<Tx, Result, Row> = (tx: Tx, rows: Row[]) => Promise<Ending<Result>>;
/** idem on one database. `fromPool`, `fromDrizzle`, `fromKysely` and `fromPrisma` create it. */
export declare class Idem<Tx> {
    #private;
    readonly driver: Driver<Tx>;
    constructor(driver: Driver<Tx>);
    /**
     * Commits `work` or throws, also if `work` caught an error that aborted the transaction. Inside a
     * handler or another transaction of this object, it uses a savepoint of that transaction.
     */
    transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
    /** Runs `work` as `transaction` does, unless `key` was handled within `ttl`. True if it ran. */
    once(scope: string, key: string | number, work: (tx: Tx) => Promise<unknown>, { ttl }?: {
        ttl?: string;
    }): Promise<boolean>;
    /** Queues a message, if `tx` commits. False if the queue has that key already. */
    enqueue(tx: Tx, queue: string, key: string, payload: unknown, options?: EnqueueOptions): Promise<boolean>;
    /** Queues a message after a delay, if `tx` commits. False if it replaced the key's waiting one. */
    enqueueDebounced(tx: Tx, queue: string, key: string, payload: unknown, options: DebounceOptions): Promise<boolean>;
    /**
     * Runs a workflow once for `key`, and returns its result, which is the same for every duplicate.
     * Each `caller` has keys of its own. Throws Declined, NotSent, WorkflowError, or the error of
     * the first step.
     */
    runWorkflow<Input, Output>(workflow: Workflow<Tx, Input, Output>, key: string | number, input: Input, { caller }?: {
        caller?: string;
    }): Promise<Output>;
    /** Converts a driver's error to an IdemError if `idem.errors` lists it. Runs no query. */
    explain(error: unknown): Promise<unknown>;
    /** The driver's transaction, never a savepoint, with its errors explained. @internal */
    transact<Result, Row = never>(work: Work<Tx, Result, Row>, first?: Statement): Promise<Result>;
    /** A statement that commits by itself, with its errors explained. @internal */
    query<Row>(statement: Statement): Promise<Row[]>;
}
/** An id that is missing or was rounded would make different events look like one. */
export declare function eventKey(key: unknown): string;
export {};
