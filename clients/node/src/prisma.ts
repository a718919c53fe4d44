// The driver for Prisma with its pg adapter. The types are structural, because each application
// generates its own client.
import { type Driver, type Statement, sql } from './driver.js';
import { Idem } from './idem.js';
import { rejectTransactionEnd } from './statements.js';
import { saveVersion } from './versions.js';

interface Queryable {
  $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}

interface Client extends Queryable {
  $transaction<Result>(work: (tx: Queryable) => Promise<Result>): Promise<Result>;
}

/** The client that `prisma.$transaction()` gives to its callback. */
export type Transaction<Prisma> = Omit<Prisma, '$connect' | '$disconnect' | '$on' | '$extends'>;

type AdapterError = { cause?: { originalCode?: string } };

export function fromPrisma<Prisma extends Client>(prisma: Prisma): Idem<Transaction<Prisma>> {
  const query = async <Row>({ text, values }: Statement, tx: unknown = prisma) =>
    (await (tx as Queryable).$queryRawUnsafe(text, ...values)) as Row[];

  const driver: Driver<Transaction<Prisma>> = {
    pool: prisma,
    query,

    transaction: (work, first) =>
      prisma
        .$transaction(async (tx) => {
          const rows = first ? await query<never>(first, tx) : [];
          const { result, last } = await work(guardClient(tx) as Transaction<Prisma>, rows);
          // Prisma reports success for a COMMIT that rolled back. Every statement fails in such a
          // transaction, so one is always sent.
          await query(last ?? sql`SELECT 1`, tx);
          return result;
        })
        .catch(explainTimeout),

    // A commit throws the adapter's error, and a query wraps it.
    getSqlstate(error) {
      const wrapper = error as { meta?: { driverAdapterError?: unknown } } | undefined;
      return ((wrapper?.meta?.driverAdapterError ?? error) as AdapterError)?.cause?.originalCode;
    },
  };
  return new Idem(driver);
}

/** Returns a proxy of `tx` whose raw queries cannot end the transaction. */
function guardClient(tx: object): object {
  return new Proxy(tx, {
    get(target, name) {
      const member = Reflect.get(target, name);
      if (name === '$transaction' && member) {
        return (work: unknown, ...options: unknown[]) => {
          const guarded = typeof work === 'function' ? (tx: object) => work(guardClient(tx)) : work;
          return member.call(target, guarded, ...options);
        };
      }
      if (typeof name !== 'string' || !/^\$(query|execute)Raw(Unsafe)?$/.test(name)) return member;
      return (query: RawQuery, ...values: unknown[]) => {
        rejectTransactionEnd(getRawText(query, values));
        return member.call(target, query, ...values);
      };
    },
  });
}

/** Text, the strings of a tagged template, or a `Prisma.sql` fragment. */
type RawQuery = string | readonly string[] | { strings: readonly string[] };

/** Returns the SQL of a raw query, with its fragments inlined and `?` for each parameter. */
function getRawText(query: RawQuery, values: unknown[]): string {
  if (typeof query === 'string') return query;
  if ('strings' in query) return query.strings.join('?');
  return query.reduce((before, after, index) => {
    const fragment = values[index - 1] as { strings?: unknown } | null | undefined;
    return before + (Array.isArray(fragment?.strings) ? fragment.strings.join('?') : '?') + after;
  });
}

/** Prisma's pool is private, so its transaction timeout is what ends a wait for a connection. */
function explainTimeout(error: unknown): never {
  if (error instanceof Error && 'code' in error && error.code === 'P2028') {
    error.message +=
      '\nA handler that queries through `prisma` instead of `tx` needs a second connection, ' +
      'and waits until this timeout if the pool is exhausted.';
  }
  throw error;
}

/**
 * Saves changes to a row of a model that has `add_version`, and updates the object, so that it can
 * be saved again. The model needs the fields `id` and `version`.
 */
export function save<Row extends { id: unknown; version: number }>(
  model: {
    findUnique(args: { where: { id: Row['id'] } }): PromiseLike<{ version: number } | null>;
    update(args: { where: { id: Row['id'] }; data: object }): PromiseLike<object>;
  },
  row: Row,
  changes: Partial<Row>,
): Promise<Row> {
  const where = { id: row.id };
  return saveVersion(
    row,
    () => model.findUnique({ where }),
    (version) => model.update({ where, data: { ...changes, version } }),
  );
}
