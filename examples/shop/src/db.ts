import { readFile } from 'node:fs/promises';
import pg from 'pg';
import { fromPool, type Transaction } from 'pg-idem/pg';

/** Queries as tagged templates. Each ${value} is sent as a parameter, never as SQL. */
export class Sql {
  constructor(readonly client: Transaction) {}

  async all<Row>(sql: TemplateStringsArray, ...values: unknown[]): Promise<Row[]> {
    const text = sql.reduce((before, after, n) => `${before}$${n}${after}`);
    return (await this.client.query(text, values)).rows;
  }

  async first<Row>(sql: TemplateStringsArray, ...values: unknown[]): Promise<Row | undefined> {
    return (await this.all<Row>(sql, ...values))[0];
  }

  async one<Row>(sql: TemplateStringsArray, ...values: unknown[]): Promise<Row> {
    const row = await this.first<Row>(sql, ...values);
    if (!row) throw new Error(`no row from: ${sql.join('?')}`);
    return row;
  }
}

/** A pool. Outside transaction(), each query commits by itself. */
export class Db extends Sql {
  readonly idem;
  readonly close;

  constructor(url: string, max: number) {
    const pool = new pg.Pool({ connectionString: url, max, connectionTimeoutMillis: 10_000 });
    super(pool.on('error', (error) => console.error(error.message)));
    this.idem = fromPool(pool);
    this.close = () => pool.end();
  }

  transaction<Result>(work: (tx: Sql) => Promise<Result>): Promise<Result> {
    return this.idem.transaction((tx) => work(new Sql(tx)));
  }
}

/** The only use of the superuser. Returns the URL with which the shop connects. */
export async function migrate(superuserUrl: string) {
  const admin = new Db(superuserUrl, 1);
  const login = await admin
    .transaction(async (tx) => {
      // Of two shops that start together, one creates the schema.
      await tx.one`SELECT pg_advisory_xact_lock(hashtext('idem_shop'))`;
      if (!(await tx.first`SELECT FROM pg_namespace WHERE nspname = 'idem_shop'`)) {
        await tx.client.query(await readFile(new URL('../schema.sql', import.meta.url), 'utf8'));
      }
      return tx.one<{ user: string; password: string; database: string }>`
        SELECT role AS user, password, current_database() AS database FROM idem_shop.login`;
    })
    .finally(admin.close);

  const url = new URL(superuserUrl);
  url.pathname = `/${login.database}`;
  url.searchParams.set('user', login.user);
  url.searchParams.set('password', login.password);
  url.searchParams.set('options', '-c search_path=idem_shop');
  return url.href;
}
