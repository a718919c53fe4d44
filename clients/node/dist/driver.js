// What the package needs from a database library.
const texts = new WeakMap();
/** Each `${value}` becomes a parameter. Cast it in the SQL, because Prisma sends no types. */
export function sql(parts, ...values) {
    const text = texts.get(parts) ?? parts.reduce((before, after, n) => `${before}$${n}${after}`);
    texts.set(parts, text);
    return { text, values: values.map((value) => value ?? null) };
}
/** A value for a jsonb parameter. Left to the driver, an array would become a PostgreSQL array. */
export const json = (value) => JSON.stringify(value);
/** Returns the SQLSTATE of a node-postgres error, which Drizzle may have wrapped. */
export function getPgSqlstate(error) {
    if (!(error instanceof Error))
        return undefined;
    if ('query' in error && 'params' in error)
        return getPgSqlstate(error.cause);
    // Not instanceof, because the pool may come from another copy of pg.
    return 'severity' in error && 'code' in error ? String(error.code) : undefined;
}
/** Quotes text for the statements that take no parameters, whatever the server's settings. */
export const literal = (text) => `E'${text.replace(/['\\]/g, '$&$&')}'`;
export const identifier = (name) => `"${name.replaceAll('"', '""')}"`;
/** Takes `table` or `schema.table`, in the letter case in which they are stored. */
export const tableName = (name) => name.split('.').map(identifier).join('.');
