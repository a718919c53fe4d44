type PoolOwner = {
    readonly pool: object;
};
/** The callback of one transaction or savepoint. */
declare class Scope {
    readonly driver: PoolOwner;
    readonly tx: unknown;
    readonly parent: Scope | undefined;
    isOpen: boolean;
    /** Resolves when every task that was passed to `runExclusively` so far has ended. */
    lastTask: Promise<unknown> | undefined;
    constructor(driver: PoolOwner, tx: unknown, parent: Scope | undefined);
    /** Runs `task` after the earlier ones, because savepoints on one connection cannot overlap. */
    runExclusively<Result>(task: () => Promise<Result>): Promise<Result>;
}
/** Returns the innermost open scope of the caller whose driver satisfies `predicate`. */
export declare function findScope(predicate: (driver: PoolOwner) => boolean): Scope | undefined;
/** Runs `work` as the callback of `tx`, and waits for the savepoints that it did not await. */
export declare function runInScope<Result>(driver: PoolOwner, tx: unknown, work: () => Promise<Result>): Promise<Result>;
export interface ConnectionSource<Connection> {
    acquire(): Promise<Connection>;
    release(connection: Connection): void;
    /** False if the pool is known to be only opening a new connection, which may be slow. */
    isExhausted(): boolean;
}
/**
 * Acquires a connection. If the caller is inside a transaction on `pool`, and both the transaction
 * and the wait outlast POOL_WAIT_MS, it rejects, and releases the connection when that arrives.
 */
export declare function limitPoolWait<Connection>(pool: object, { acquire, release, isExhausted }: ConnectionSource<Connection>): Promise<Connection>;
export {};
