import type pg from 'pg';
import { Idem } from './idem.js';
interface Database {
    $client: pg.Pool;
    _: {
        session: object;
    };
    transaction(work: (tx: unknown) => Promise<unknown>): Promise<unknown>;
}
/** The object that `db.transaction()` passes to its callback. */
export type Transaction<Db extends Database> = Parameters<Parameters<Db['transaction']>[0]>[0];
export declare function fromDrizzle<Db extends Database>(db: Db): Idem<Transaction<Db>>;
export {};
