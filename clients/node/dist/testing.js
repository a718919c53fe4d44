// A clean database for each test.
import { identifier, json, sql, tableName } from './driver.js';
/**
 * Forgets all that idem holds, empties the tables of the search path, and loads the fixtures. It
 * raises before it deletes anything unless `idem.testing` is on.
 *
 * @param keep Tables to leave as they are. Those of the migration tools always are.
 */
export function reset(idem, fixtures = {}, keep = []) {
    return idem.transaction(async (tx) => {
        const query = (text, ...values) => idem.driver.query({ text, values }, tx);
        await query('SELECT idem.reset()');
        const tables = await idem.driver.query(sql `
        SELECT c.oid::regclass::text AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND nspname = ANY (current_schemas(false))
          AND NOT ${json([...keep, 'pgmigrations', '_prisma_migrations'])}::jsonb ? relname::text
          AND NOT EXISTS (SELECT FROM pg_depend
                          WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`, tx);
        if (tables.length > 0) {
            await query(`TRUNCATE ${tables.map(({ name }) => name).join(', ')} RESTART IDENTITY`);
        }
        for (const [name, rows] of Object.entries(fixtures)) {
            const table = tableName(name);
            // A fixture may start in any state, so the table's guards are off while it is loaded.
            const guards = await query(GUARDS, table);
            for (const { off } of guards)
                await query(off);
            for (const row of rows) {
                const columns = Object.keys(row).map(identifier).join(', ');
                await query(`INSERT INTO ${table} ${columns && `(${columns})`} OVERRIDING SYSTEM VALUE
           SELECT ${columns} FROM jsonb_populate_record(NULL::${table}, $1::jsonb)`, json(row));
            }
            for (const { on } of guards)
                await query(on);
            // The next id comes after those of the fixtures.
            for (const { text } of await query(SEQUENCES, table))
                await query(text);
        }
    });
}
const GUARDS = `
  SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname) AS off,
         format('ALTER TABLE %s ENABLE %s TRIGGER %I', tgrelid::regclass,
                CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname) AS on
  FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
  WHERE tgrelid = $1::text::regclass AND pronamespace = 'idem'::regnamespace AND tgenabled <> 'D'
    AND tgrelid IN (SELECT tbl FROM idem.guards WHERE kind = 'state_machine')`;
const SEQUENCES = `
  SELECT format('SELECT setval(%L, max(%I))::text FROM %s', sequence, attname, $1::text) AS text
  FROM pg_attribute, pg_get_serial_sequence($1::text, attname) AS sequence
  WHERE attrelid = $1::text::regclass AND NOT attisdropped AND attnum > 0 AND sequence IS NOT NULL`;
