// Sends a transaction's first statement with its BEGIN, and its last with its COMMIT, so that
// neither costs a round trip.
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { getPgSqlstate } from './driver.js';
const INVALID_STATEMENT_NAME = '26000';
const MAX_PREPARED_STATEMENTS = 32;
/** Random, because two copies of this package may share a pool. */
const NAME_PREFIX = `idem_${randomUUID()}_`;
const pipelines = new WeakMap();
/** The names of the statements that run in autocommit, which node-postgres prepares itself. */
const queryNames = new Map();
function getQueryName(text) {
    if (!queryNames.has(text) && queryNames.size < MAX_PREPARED_STATEMENTS) {
        queryNames.set(text, `${NAME_PREFIX}q${queryNames.size}`);
    }
    return queryNames.get(text);
}
/** The pipeline of one connection. */
export class Pipeline {
    #client;
    /** The name of each prepared statement, by its text. Undefined if statements must be unnamed. */
    #preparedNames;
    /** Whether this transaction began with a prepared statement, which shows that they still exist. */
    #hasNamedStatement = false;
    /**
     * Behind a pooler, each transaction may get another backend, which lacks the prepared statements.
     * A pooler is recognized by its process ID, which it invents for the startup message.
     */
    static async get(client) {
        let pipeline = pipelines.get(client);
        if (!pipeline) {
            const { rows } = await client.query('SELECT pg_backend_pid() AS pid');
            pipeline = new Pipeline(client, rows[0].pid === client.processID);
            pipelines.set(client, pipeline);
        }
        return pipeline;
    }
    constructor(client, canPrepare) {
        this.#client = client;
        this.#preparedNames = canPrepare ? new Map() : undefined;
    }
    /** Runs `statement` in autocommit, and returns its rows. */
    async query({ text, values }) {
        const name = this.#preparedNames && getQueryName(text);
        try {
            return (await this.#client.query({ name, text, values })).rows;
        }
        catch (error) {
            if (!name || getPgSqlstate(error) !== INVALID_STATEMENT_NAME)
                throw error;
            this.#preparedNames = undefined;
            return this.query({ text, values });
        }
    }
    /** Begins a transaction, and returns the rows of `statement`. */
    async begin(statement) {
        this.#hasNamedStatement = Boolean(statement && this.#preparedNames?.has(statement.text));
        try {
            return (await this.#send('BEGIN', statement, this.#preparedNames))[1]?.rows ?? [];
        }
        catch (error) {
            // The application has run DISCARD ALL or DEALLOCATE, and probably will again.
            if (!this.#hasNamedStatement || getPgSqlstate(error) !== INVALID_STATEMENT_NAME)
                throw error;
            this.#preparedNames = undefined;
            await this.#client.query('ROLLBACK');
            return this.begin(statement);
        }
    }
    /** Runs `statement` and commits. Throws unless both succeeded. */
    async commit(statement) {
        const names = this.#hasNamedStatement ? this.#preparedNames : undefined;
        const [result] = await this.#send('COMMIT', statement, names);
        if (result?.command === 'ROLLBACK') {
            throw new Error('The transaction was rolled back, because a statement in it had failed.');
        }
    }
    /** Prepares `statement` and records it in `names`, unless that is undefined or full. */
    #send(control, statement, names) {
        return new Promise((resolve, reject) => {
            const preparedName = statement && names?.get(statement.text);
            const hasCapacity = names && names.size < MAX_PREPARED_STATEMENTS;
            const name = preparedName ?? (hasCapacity ? `${NAME_PREFIX}${names.size}` : '');
            const query = new pg.Query(control, (error, results) => {
                if (error)
                    return reject(error);
                if (statement && name)
                    names?.set(statement.text, name);
                resolve(Array.isArray(results) ? results : [results]);
            });
            if (statement) {
                query.submit = (connection) => write(connection, control, statement, name, !preparedName);
            }
            // Nobody reads the last statement's rows, so they are neither described nor parsed.
            if (control === 'COMMIT')
                Object.assign(query, { handleDataRow() { } });
            this.#client.query(query);
        });
    }
}
/**
 * The server responds at the Sync message, and after an error it skips everything up to that
 * message. So COMMIT runs only if the statement succeeded.
 */
function write(connection, control, { text, values }, name, needsParse) {
    const writeControl = () => {
        connection.parse({ name: '', text: control, types: [] }, true);
        connection.bind({}, true);
        connection.execute({}, true);
    };
    const parameters = values.map((value) => value === null || Buffer.isBuffer(value) ? value : String(value));
    connection.stream.cork();
    if (control === 'BEGIN')
        writeControl();
    // A statement that failed after its Parse has left its name in use.
    if (needsParse && name)
        connection.close({ type: 'S', name }, true);
    if (needsParse)
        connection.parse({ name, text, types: [] }, true);
    connection.bind({ statement: name, values: parameters }, true);
    if (control === 'BEGIN')
        connection.describe({ type: 'P' }, true);
    connection.execute({}, true);
    if (control === 'COMMIT')
        writeControl();
    connection.sync();
    connection.stream.uncork();
}
