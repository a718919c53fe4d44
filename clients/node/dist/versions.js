// What `save` does for both drivers.
/** The row that each object's last save returned, as text. */
const lastSaved = new WeakMap();
const textOf = (row, columns = Object.keys(row)) => JSON.stringify(columns.map((column) => Reflect.get(row, column)), (_, value) => (typeof value === 'bigint' ? String(value) : value));
/**
 * Writes the next version, and updates the object.
 *
 * An earlier save may have been rolled back, in a transaction that is not ours, and the next writer
 * given the same version. So an object that was saved before must also match the stored row, as it
 * was saved or as it has been reloaded. If not, it writes the stored version, which the guard refuses.
 */
export async function saveVersion(row, read, write) {
    const stored = lastSaved.has(row) ? await read() : undefined;
    const stale = stored && ![lastSaved.get(row), textOf(row, Object.keys(stored))].includes(textOf(stored));
    const written = await write(stale ? Number(stored.version) : Number(row.version) + 1);
    lastSaved.set(row, textOf(written));
    return Object.assign(row, written);
}
