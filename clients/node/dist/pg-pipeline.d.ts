import pg from 'pg';
import { type Statement } from './driver.js';
/** The pipeline of one connection. */
export declare class Pipeline {
    #private;
    /**
     * Behind a pooler, each transaction may get another backend, which lacks the prepared statements.
     * A pooler is recognized by its process ID, which it invents for the startup message.
     */
    static get(client: pg.ClientBase & {
        processID?: number;
    }): Promise<Pipeline>;
    private constructor();
    /** Runs `statement` in autocommit, and returns its rows. */
    query<Row>({ text, values }: Statement): Promise<Row[]>;
    /** Begins a transaction, and returns the rows of `statement`. */
    begin<Row>(statement?: Statement): Promise<Row[]>;
    /** Runs `statement` and commits. Throws unless both succeeded. */
    commit(statement?: Statement): Promise<void>;
}
