import { execFileSync } from 'node:child_process';

/** Points DATABASE_URL and libpq at a new database: a test role's copy of the template by default. */
export function useDatabase(name, role = 'shop_test', template = 'idem_template') {
  const { PGPASSWORD, PGHOST, PGPORT } = process.env;
  Object.assign(process.env, {
    PGUSER: role,
    PGDATABASE: name,
    DATABASE_URL: `postgresql://${role}:${PGPASSWORD}@${PGHOST}:${PGPORT}/${name}`,
  });
  execFileSync('createdb', ['--maintenance-db=postgres', `--template=${template}`, name]);
}

export const psql = (...args) =>
  execFileSync('psql', ['-XqAt', '-v', 'ON_ERROR_STOP=1', ...args], {
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();
