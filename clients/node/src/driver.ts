// What the package needs from a database library.

export type Statement = { text: string; values: unknown[] };

const texts = new WeakMap<TemplateStringsArray, string>();

/** Each `${value}` becomes a parameter. Cast it in the SQL, because Prisma sends no types. */
export function sql(parts: TemplateStringsArray, ...values: unknown[]): Statement {
  const text = texts.get(parts) ?? parts.reduce((before, after, n) => `${before}$${n}${after}`);
  texts.set(parts, text);
  return { text, values: values.map((value) => value ?? null) };
}

/** A value for a jsonb parameter. Left to the driver, an array would become a PostgreSQL array. */
export const json = (value: unknown): string | undefined => JSON.stringify(value);

/** What a transaction's work gives back: its result, and a statement to run before the commit. */
export type Ending<Result> = { result: Result; last?: Statement };

export interface Driver<Tx> {
  /** Runs one statement in `tx`, or else by itself, in which case it commits at once. */
  query<Row>(statement: Statement, tx?: Tx): Promise<Row[]>;

  /**
   * Runs `first`, gives its rows to `work`, runs the work's last statement, and commits. It returns
   * only if the commit took place. Knowing the two statements lets a driver send them together
   * with BEGIN and COMMIT.
   */
  transaction<Result, Row = never>(
    work: (tx: Tx, rows: Row[]) => Promise<Ending<Result>>,
    first?: Statement,
  ): Promise<Result>;

  /** Returns the SQLSTATE if `error` is PostgreSQL's, or the library's wrapper of such an error. */
  getSqlstate(error: unknown): string | undefined;

  /** Identifies the connection pool. Two drivers may share one. */
  readonly pool: object;
}

/** Returns the SQLSTATE of a node-postgres error, which Drizzle may have wrapped. */
export function getPgSqlstate(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ('query' in error && 'params' in error) return getPgSqlstate(error.cause);
  // Not instanceof, because the pool may come from another copy of pg.
  return 'severity' in error && 'code' in error ? String(error.code) : undefined;
}

/** Quotes text for the statements that take no parameters, whatever the server's settings. */
export const literal = (text: string): string => `E'${text.replace(/['\\]/g, '$&$&')}'`;

export const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** Takes `table` or `schema.table`, in the letter case in which they are stored. */
export const tableName = (name: string): string => name.split('.').map(identifier).join('.');
