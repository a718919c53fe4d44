import { type Kysely, type Transaction } from 'kysely';
import { Idem } from './idem.js';
export declare function fromKysely<Schema>(db: Kysely<Schema>): Idem<Transaction<Schema>>;
