import { isSingleQuery, rejectTransactionEnd, stripLiterals } from './statements.js';
const BEGIN = /^\s*(?:BEGIN(?:\s+(?:WORK|TRANSACTION))?|START\s+TRANSACTION)\b([\w\s,]*)[;\s]*$/i;
const END = /^\s*(?:(COMMIT|END)|ROLLBACK|ABORT)(?:\s+(?:WORK|TRANSACTION))?[;\s]*$/i;
/** Converts a handler's BEGIN, and the matching COMMIT or ROLLBACK, to a savepoint. */
export class GuardedConnection {
    #client;
    #hasEnded = false;
    #isNested = false;
    constructor(client) {
        this.#client = client;
    }
    /** Calls `work` with a connection that it cannot use later, when other requests have it. */
    async run(work) {
        try {
            const query = (query, ...rest) => this.#query(query, rest);
            const result = await work({ query });
            if (this.#isNested)
                throw new Error('A nested BEGIN has no matching COMMIT or ROLLBACK.');
            return result;
        }
        finally {
            this.#hasEnded = true;
        }
    }
    /** Reports an error as `client.query` does: to the callback, or else by a rejected promise. */
    #query(query, rest) {
        const isSubmittable = typeof query === 'object' && Boolean(query.submit);
        let nestedControl;
        try {
            if (this.#hasEnded) {
                throw new Error('The transaction has ended. Await every query before you respond.');
            }
            const text = typeof query === 'string' ? query : (query.text ?? query.cursor?.text ?? '');
            if (!isSubmittable && !isSingleQuery(text))
                nestedControl = this.#sendNestedControl(text);
            if (!nestedControl)
                rejectTransactionEnd(text);
        }
        catch (error) {
            if (isSubmittable)
                throw error;
            return reportOutcome(Promise.reject(error), rest.at(-1));
        }
        if (nestedControl)
            return reportOutcome(nestedControl, rest.at(-1));
        return Reflect.apply(this.#client.query, this.#client, [query, ...rest]);
    }
    /** Sends the savepoint command for `text`, if it begins or ends a nested transaction. */
    #sendNestedControl(text) {
        const statement = stripLiterals(text);
        const modes = BEGIN.exec(statement)?.[1]?.trim();
        if (modes !== undefined) {
            // The next COMMIT could belong to either BEGIN, so a savepoint could undo the wrong writes.
            if (this.#isNested)
                throw new Error('Nested transactions on one connection cannot overlap.');
            this.#isNested = true;
            // PostgreSQL rejects an isolation level other than that of the outer transaction.
            return this.#send(`SAVEPOINT idem_begin${modes && `; SET TRANSACTION ${modes}`}`, 'BEGIN');
        }
        const ending = this.#isNested && END.exec(statement);
        if (!ending)
            return undefined;
        const [savepointCommand, command] = ending[1]
            ? ['RELEASE idem_begin', 'COMMIT']
            : ['ROLLBACK TO idem_begin; RELEASE idem_begin', 'ROLLBACK'];
        // If RELEASE fails, the savepoint stays open for the caller's ROLLBACK.
        return this.#send(savepointCommand, command).then((result) => {
            this.#isNested = false;
            return result;
        });
    }
    /** Sends `text`, and returns the result that `command` would have had. */
    async #send(text, command) {
        await this.#client.query(text);
        return { command, rowCount: null, oid: 0, fields: [], rows: [] };
    }
}
/** Passes the outcome of `promise` to `callback` if that is a function, and else returns it. */
function reportOutcome(promise, callback) {
    if (typeof callback !== 'function')
        return promise;
    promise.then((result) => process.nextTick(callback, null, result), (error) => process.nextTick(callback, error));
    return undefined;
}
