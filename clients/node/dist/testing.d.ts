import type { Idem } from './idem.js';
/** Rows for each table, loaded in the order given. Tables and columns have their names in SQL. */
export type Fixtures = Record<string, object[]>;
/**
 * Forgets all that idem holds, empties the tables of the search path, and loads the fixtures. It
 * raises before it deletes anything unless `idem.testing` is on.
 *
 * @param keep Tables to leave as they are. Those of the migration tools always are.
 */
export declare function reset<Tx>(idem: Idem<Tx>, fixtures?: Fixtures, keep?: string[]): Promise<void>;
