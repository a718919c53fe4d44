import { Idem } from './idem.js';
interface Queryable {
    $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}
interface Client extends Queryable {
    $transaction<Result>(work: (tx: Queryable) => Promise<Result>): Promise<Result>;
}
/** The client that `prisma.$transaction()` gives to its callback. */
export type Transaction<Prisma> = Omit<Prisma, '$connect' | '$disconnect' | '$on' | '$extends'>;
export declare function fromPrisma<Prisma extends Client>(prisma: Prisma): Idem<Transaction<Prisma>>;
/**
 * Saves changes to a row of a model that has `add_version`, and updates the object, so that it can
 * be saved again. The model needs the fields `id` and `version`.
 */
export declare function save<Row extends {
    id: unknown;
    version: number;
}>(model: {
    findUnique(args: {
        where: {
            id: Row['id'];
        };
    }): PromiseLike<{
        version: number;
    } | null>;
    update(args: {
        where: {
            id: Row['id'];
        };
        data: object;
    }): PromiseLike<object>;
}, row: Row, changes: Partial<Row>): Promise<Row>;
export {};
