export type Statement = {
    text: string;
    values: unknown[];
};
/** Each `${value}` becomes a parameter. Cast it in the SQL, because Prisma sends no types. */
export declare function sql(parts: TemplateStringsArray, ...values: unknown[]): Statement;
/** A value for a jsonb parameter. Left to the driver, an array would become a PostgreSQL array. */
export declare const json: (value: unknown) => string | undefined;
/** What a transaction's work gives back: its result, and a statement to run before the commit. */
export type Ending<Result> = {
    result: Result;
    last?: Statement;
};
export interface Driver<Tx> {
    /** Runs one statement in `tx`, or else by itself, in which case it commits at once. */
    query<Row>(statement: Statement, tx?: Tx): Promise<Row[]>;
    /**
     * Runs `first`, gives its rows to `work`, runs the work's last statement, and commits. It returns
     * only if the commit took place. Knowing the two statements lets a driver send them together
     * with BEGIN and COMMIT.
     */
    transaction<Result, Row = never>(work: (tx: Tx, rows: Row[]) => Promise<Ending<Result>>, first?: Statement): Promise<Result>;
    /** Returns the SQLSTATE if `error` is PostgreSQL's, or the library's wrapper of such an error. */
    getSqlstate(error: unknown): string | undefined;
    /** Identifies the connection pool. Two drivers may share one. */
    readonly pool: object;
}
/** Returns the SQLSTATE of a node-postgres error, which Drizzle may have wrapped. */
export declare function getPgSqlstate(error: unknown): string | undefined;
/** Quotes text for the statements that take no parameters, whatever the server's settings. */
export declare const literal: (text: string) => string;
export declare const identifier: (name: string) => string;
/** Takes `table` or `schema.table`, in the letter case in which they are stored. */
export declare const tableName: (name: string) => string;
