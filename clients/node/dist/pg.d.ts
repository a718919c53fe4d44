import type pg from 'pg';
import { Idem } from './idem.js';
import type { Transaction } from './pg-connection.js';
import { type VersionedRow } from './versions.js';
export type { Transaction };
export declare function fromPool(pool: pg.Pool): Idem<Transaction>;
/**
 * Saves changes to a row of a table that has `add_version`, and updates the object, so that it can
 * be saved again. The table needs the columns `id` and `version`.
 */
export declare function save<Row extends VersionedRow>(db: Transaction, table: string, row: Row, changes: Partial<Row>): Promise<Row>;
