export type VersionedRow = {
    id: unknown;
    version: number | string;
};
/**
 * Writes the next version, and updates the object.
 *
 * An earlier save may have been rolled back, in a transaction that is not ours, and the next writer
 * given the same version. So an object that was saved before must also match the stored row, as it
 * was saved or as it has been reloaded. If not, it writes the stored version, which the guard refuses.
 */
export declare function saveVersion<Row extends VersionedRow>(row: Row, read: () => PromiseLike<{
    version: number | string;
} | null | undefined>, write: (version: number) => PromiseLike<object>): Promise<Row>;
