import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { fromKysely } from 'pg-idem/kysely';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', console.error).on('connect', (client) => client.on('error', console.error));
export const db = new Kysely({
  dialect: new PostgresDialect({ pool }),
  plugins: [new CamelCasePlugin()],
});
export const idem = fromKysely(db);
