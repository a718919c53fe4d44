import type pg from 'pg';
/** A transaction's connection. It cannot end the transaction, and rejects queries after its end. */
export type Transaction = Pick<pg.ClientBase, 'query'>;
/** Converts a handler's BEGIN, and the matching COMMIT or ROLLBACK, to a savepoint. */
export declare class GuardedConnection {
    #private;
    constructor(client: pg.ClientBase);
    /** Calls `work` with a connection that it cannot use later, when other requests have it. */
    run<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result>;
}
