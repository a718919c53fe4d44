import { identifier, tableName } from './driver.js';
import { Idem } from './idem.js';
import { createPoolDriver } from './pg-driver.js';
import { saveVersion } from './versions.js';
export function fromPool(pool) {
    return new Idem(createPoolDriver(pool));
}
/**
 * Saves changes to a row of a table that has `add_version`, and updates the object, so that it can
 * be saved again. The table needs the columns `id` and `version`.
 */
export function save(db, table, row, changes) {
    const read = async () => (await db.query(`SELECT * FROM ${tableName(table)} WHERE id = $1`, [row.id])).rows[0];
    return saveVersion(row, read, async (version) => {
        const columns = Object.entries({ ...changes, version }).filter(([, value]) => value !== undefined);
        const { rows } = await db.query(`UPDATE ${tableName(table)}
       SET ${columns.map(([name], n) => `${identifier(name)} = $${n + 2}`).join(', ')}
       WHERE id = $1 RETURNING *`, [row.id, ...columns.map(([, value]) => value)]);
        if (rows.length === 0)
            throw new Error(`The row of ${table} no longer exists.`);
        return rows[0];
    });
}
