// Tracks the transaction that the running code is inside, so that it never waits without a limit
// for a second connection. Ten handlers that did so would deadlock a pool of ten.
import { AsyncLocalStorage } from 'node:async_hooks';
const POOL_WAIT_MS = 2000;
/** The callback of one transaction or savepoint. */
class Scope {
    driver;
    tx;
    parent;
    isOpen = true;
    /** Resolves when every task that was passed to `runExclusively` so far has ended. */
    lastTask;
    constructor(driver, tx, parent) {
        this.driver = driver;
        this.tx = tx;
        this.parent = parent;
    }
    /** Runs `task` after the earlier ones, because savepoints on one connection cannot overlap. */
    runExclusively(task) {
        const running = (this.lastTask ?? Promise.resolve()).then(task);
        this.lastTask = running.catch(() => { });
        // A promise of its own, so that Node.js still reports a rejection that the caller ignores.
        return running.then();
    }
}
const currentScope = new AsyncLocalStorage();
/** Returns the innermost open scope of the caller whose driver satisfies `predicate`. */
export function findScope(predicate) {
    let scope = currentScope.getStore();
    while (scope && !(scope.isOpen && predicate(scope.driver)))
        scope = scope.parent;
    return scope;
}
/** Runs `work` as the callback of `tx`, and waits for the savepoints that it did not await. */
export async function runInScope(driver, tx, work) {
    const parent = findScope(() => true);
    const scope = new Scope(driver, tx, parent);
    try {
        return await currentScope.run(scope, work);
    }
    finally {
        scope.isOpen = false;
        if (scope.lastTask)
            await scope.lastTask;
    }
}
/**
 * Acquires a connection. If the caller is inside a transaction on `pool`, and both the transaction
 * and the wait outlast POOL_WAIT_MS, it rejects, and releases the connection when that arrives.
 */
export function limitPoolWait(pool, { acquire, release, isExhausted }) {
    const scope = findScope((driver) => driver.pool === pool);
    if (!scope)
        return acquire();
    return new Promise((resolve, reject) => {
        let hasTimedOut = false;
        const timer = setTimeout(() => {
            hasTimedOut = scope.isOpen && isExhausted();
            if (!hasTimedOut)
                return;
            const message = `The connection pool is exhausted: a transaction waited ${POOL_WAIT_MS} ms for a second ` +
                'connection. Inside a handler, query through `tx` instead of the pool.';
            reject(new Error(message));
        }, POOL_WAIT_MS);
        // A new socket must not inherit the scope, because it will run other requests' callbacks.
        currentScope
            .run(undefined, acquire)
            .then((connection) => (hasTimedOut ? release(connection) : resolve(connection)), reject)
            .finally(() => clearTimeout(timer));
    });
}
